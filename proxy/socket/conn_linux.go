//go:build !386

package socket

import (
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
)

// Quick returns plain with cheaper reads and writes. Only the result may be used from then on.
func Quick(plain net.Conn) net.Conn {
	s, ok := plain.(stream)
	if !ok {
		return plain
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return plain
	}
	c := &conn{stream: s, raw: raw}
	c.in.try, c.out.try = c.tryRead, c.out.send
	// Several threads would scatter each round among them, at a greater cost than rounds save.
	if runtime.GOMAXPROCS(0) == 1 && raw.Control(func(fd uintptr) { c.fd = int(fd) }) == nil {
		c.rounds = sharedRounds()
	}
	return c
}

// stream is a TCP or Unix socket.
type stream interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// conn makes its own system calls, and leaves waiting to the runtime.
type conn struct {
	stream
	raw     syscall.RawConn
	rounds  *rounds // nil if it takes no part in them
	fd      int
	in, out call

	drained      bool // the last read fell short; guarded by in.mu
	interruption interruption

	// These are guarded by out.mu.
	unsent  []byte // written, and not yet with the kernel
	listed  bool   // the round will send it
	failure error  // ends all writing: a send has failed, or fd is closed

	writeDeadline writeDeadline
}

// call is a read or a write in progress. It lives in the connection, so that it allocates nothing.
type call struct {
	mu    sync.Mutex
	try   func(fd uintptr) (done bool)
	buf   []byte
	moved int
	errno syscall.Errno
}

// Write may return before the kernel has a small p. A failure to send that is then the next call's.
func (c *conn) Write(p []byte) (int, error) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	if c.accept(p) {
		return len(p), nil
	}
	if err := c.flush(); err != nil {
		return 0, err
	}
	return c.out.run("write", c.raw.Write, p)
}

func (c *call) run(name string, whenReady func(func(uintptr) bool) error, p []byte) (int, error) {
	c.buf, c.moved, c.errno = p, 0, 0
	err := whenReady(c.try)
	if c.buf = nil; err == nil && c.errno != 0 {
		err = callError(name, c.errno)
	}
	return c.moved, err
}

func callError(name string, errno syscall.Errno) error {
	return &net.OpError{Op: name, Net: "socket", Err: os.NewSyscallError(name, errno)}
}

func (c *call) send(fd uintptr) bool {
	for c.errno = 0; c.errno == 0 && c.moved < len(c.buf); {
		var n int
		n, c.errno = send(int(fd), c.buf[c.moved:])
		c.moved += n
	}
	return c.errno != syscall.EAGAIN
}
