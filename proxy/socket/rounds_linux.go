//go:build !386

package socket

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// After so many rounds in a row with one write each, the next directWrites skip the rounds.
	loneRounds   = 4
	directWrites = 64
)

var sharedRounds = sync.OnceValue(func() *rounds {
	r := &rounds{}
	r.start = r.run
	r.batch.init()
	return r
})

// rounds holds small writes back until every goroutine that is ready has run, and then sends them together.
type rounds struct {
	mu      sync.Mutex // taken after a conn's
	writers []*conn
	readers []*conn // those that wait without having asked the kernel
	running bool
	lone    int // rounds in a row that had one write
	direct  int // writes that are still to skip the rounds

	// Only run touches these.
	round []*conn
	asked []*conn
	polls []unix.PollFd
	batch batch

	start func() // run, as a value that a go statement need not allocate
}

// join reports whether a round will send c's unsent bytes.
func (r *rounds) join(c *conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.direct > 0 {
		r.direct--
		return false
	}
	if r.writers = append(r.writers, c); !r.running {
		r.running = true
		go r.start()
	}
	return true
}

// askFor reports whether a round will see if c has anything to read, and interrupt its Read if so.
func (r *rounds) askFor(c *conn) (will bool) {
	r.mu.Lock()
	if will = len(r.writers) > 0; will {
		r.readers = append(r.readers, c)
	}
	r.mu.Unlock()
	return will
}

func (r *rounds) run() {
	for more := true; more; {
		runtime.Gosched()
		r.mu.Lock()
		r.round, r.writers = r.writers, r.round[:0]
		r.asked, r.readers = r.readers, r.asked[:0]
		r.lone++
		if len(r.round) > 1 {
			r.lone = 0
		} else if r.lone >= loneRounds {
			r.direct = directWrites
		}
		r.mu.Unlock()

		r.ask()
		r.send()

		r.mu.Lock()
		more = len(r.writers) > 0 // askFor adds no reader without one
		r.running = more
		r.mu.Unlock()
	}
}

// ask comes before send, whose answers the runtime will notice by itself.
func (r *rounds) ask() {
	r.polls = r.polls[:0]
	for _, c := range r.asked {
		r.polls = append(r.polls, unix.PollFd{Fd: int32(c.fd), Events: unix.POLLIN})
	}
	known := len(r.polls) == 0 || poll(r.polls)
	for i, c := range r.asked {
		if !known || r.polls[i].Revents != 0 {
			c.interrupt()
		}
	}
	clear(r.asked)
}

// send never waits, or one slow peer would hold up all.
func (r *rounds) send() {
	for _, c := range r.round {
		if !c.out.mu.TryLock() {
			go c.catchUp()
			continue
		}
		c.listed = false
		if len(c.unsent) == 0 {
			c.out.mu.Unlock()
		} else {
			r.batch.add(c)
		}
	}
	r.batch.send()
	clear(r.round)
}
