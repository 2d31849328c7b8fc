//go:build !386

package socket

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// The runtime forgets that a socket was ready at the start of each Read, so a Read must ask
// the kernel before it waits, though after a short read the answer is nearly always no.
// During a round, the Read waits without asking, and the round asks for all of them at once.

// interruption wakes a Read that waits, by way of its deadline, which is all that the runtime offers.
type interruption struct {
	mu       sync.Mutex
	deadline time.Time // the user's
	pending  bool
}

func (c *conn) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in.mu.Lock()
	for again := true; again; {
		n, err = c.in.run("read", c.raw.Read, p)
		c.drained = err == nil && n < len(p)
		again = err != nil && errors.Is(err, os.ErrDeadlineExceeded) && c.resume()
	}
	c.in.mu.Unlock()
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *conn) tryRead(fd uintptr) bool {
	if c.drained && c.rounds != nil {
		if c.drained = false; c.rounds.askFor(c) {
			return false
		}
	}
	c.in.moved, c.in.errno = receive(int(fd), c.in.buf)
	return c.in.errno != syscall.EAGAIN
}

// interrupt has a Read that waits ask the kernel.
func (c *conn) interrupt() {
	c.interruption.mu.Lock()
	defer c.interruption.mu.Unlock()
	c.interruption.pending = true
	_ = c.stream.SetReadDeadline(time.Unix(1, 0)) // it fails only if closed, which ends the Read too
}

// resume puts the user's deadline back, and reports whether there had been an interruption.
func (c *conn) resume() (interrupted bool) {
	i := &c.interruption
	i.mu.Lock()
	defer i.mu.Unlock()
	if interrupted, i.pending = i.pending, false; interrupted {
		_ = c.stream.SetReadDeadline(i.deadline) // as in interrupt
	}
	return interrupted
}

func (c *conn) SetReadDeadline(t time.Time) error {
	i := &c.interruption
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.deadline = t; i.pending {
		return nil
	}
	return c.stream.SetReadDeadline(t)
}
