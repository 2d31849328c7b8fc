//go:build !386

package socket

import (
	"cmp"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxUnsent is how much a connection holds for the end of a round, or until the kernel has room.
	maxUnsent = 1 << 10
	// closePatience is how long Close waits for that room.
	closePatience = time.Second
)

// TryWrite writes all of p if that is sure not to wait, and otherwise none.
func TryWrite(to net.Conn, p []byte) bool {
	c, ok := to.(*conn)
	if ok = ok && c.out.mu.TryLock(); ok {
		ok = c.accept(p)
		c.out.mu.Unlock()
	}
	return ok
}

// accept takes on a small write, which it sends now or with the round. It needs c.out.mu.
func (c *conn) accept(p []byte) bool {
	if c.rounds == nil || len(c.unsent)+len(p) > maxUnsent || c.failure != nil || c.writeDeadline.set.Load() {
		return false
	}
	// Whoever is to send the earlier bytes sends these too.
	first := len(c.unsent) == 0
	c.unsent = append(c.unsent, p...)
	if first && !c.listed {
		if c.listed = c.rounds.join(c); !c.listed {
			c.sent(send(c.fd, c.unsent))
		}
	}
	return true
}

// sent follows one attempt to send the unsent bytes. It needs c.out.mu.
func (c *conn) sent(n int, errno syscall.Errno) {
	c.unsent = c.unsent[:copy(c.unsent, c.unsent[n:])]
	if errno != 0 && errno != syscall.EAGAIN {
		c.unsent, c.failure = nil, callError("write", errno)
	} else if len(c.unsent) > 0 {
		go c.catchUp()
	}
}

// catchUp sends the unsent bytes, however long that takes.
func (c *conn) catchUp() {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	c.listed = false
	_ = c.flush() // the next call reports it
}

// flush waits until the kernel has the unsent bytes. It needs c.out.mu.
func (c *conn) flush() error {
	if len(c.unsent) > 0 {
		// Their Write has succeeded, so a later deadline must not stop them while there is room.
		if n, _ := send(c.fd, c.unsent); n < len(c.unsent) {
			// Any failure is final, since nothing may follow the gap.
			_, c.failure = c.out.run("write", c.raw.Write, c.unsent[n:])
		}
		c.unsent = c.unsent[:0]
	}
	return c.failure
}

// CloseWrite ends the stream, after all that was written.
func (c *conn) CloseWrite() error {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	return cmp.Or(c.flush(), c.stream.CloseWrite())
}

// Close gives what was written a little time to leave, and so may wait for a Write that is stuck.
// It fails if any of that was lost.
func (c *conn) Close() error {
	if c.rounds == nil {
		return c.stream.Close()
	}
	_ = c.setWriteDeadline(time.Now().Add(closePatience), true) // it fails only if closed already
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	err := c.flush()
	c.failure = &net.OpError{Op: "write", Net: "socket", Err: net.ErrClosed}
	return cmp.Or(c.stream.Close(), err)
}

func (c *conn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetWriteDeadline(t time.Time) error { return c.setWriteDeadline(t, false) }

// writeDeadline is what is known of the runtime's.
type writeDeadline struct {
	mu    sync.Mutex
	final bool // Close relies on it
	set   atomic.Bool
}

func (c *conn) setWriteDeadline(t time.Time, final bool) error {
	d := &c.writeDeadline
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.final {
		return net.ErrClosed
	}
	d.final = final
	d.set.Store(!t.IsZero())
	return c.stream.SetWriteDeadline(t)
}
