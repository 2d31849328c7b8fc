//go:build !386

package socket

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const maxBatch = 64

// request and outcome are the kernel's iocb and io_event.
type (
	request struct {
		id, _           uint64
		command, _      uint16
		fd              uint32
		address, length uint64
		_               [3]uint64
	}
	outcome struct {
		id, _     uint64
		result, _ int64
	}
)

// batch sends the unsent bytes of many connections in one call.
type batch struct {
	conns []*conn // each with its out.mu held

	context  uintptr // 0 where the kernel offers no batches
	requests [maxBatch]request
	list     [maxBatch]*request
	outcomes [maxBatch]outcome
}

// init tries the kernel out, since a sandbox that imitates Linux may take only files.
func (b *batch) init() {
	const commandWrite = 1
	for i := range b.list {
		b.list[i], b.requests[i] = &b.requests[i], request{id: uint64(i), command: commandWrite}
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, maxBatch, uintptr(unsafe.Pointer(&b.context)), 0); errno != 0 {
		return
	}
	b.conns = append(b.conns, &conn{fd: pair[0], unsent: []byte{0}})
	if outcomes := b.submit(); len(outcomes) != 1 || outcomes[0].result != 1 {
		b.context = 0
	}
	b.conns = nil
}

// add takes over c.out.mu, until the batch has been sent.
func (b *batch) add(c *conn) {
	if b.conns = append(b.conns, c); len(b.conns) == maxBatch {
		b.send()
	}
}

func (b *batch) send() {
	const callsPerBatch = 2 // io_submit and io_getevents
	var outcomes []outcome
	if len(b.conns) > callsPerBatch && b.context != 0 {
		outcomes = b.submit()
	}
	for _, o := range outcomes {
		b.conns[o.id].sent(int(max(o.result, 0)), unix.Errno(max(-o.result, 0)))
	}
	for i, c := range b.conns {
		if i >= len(outcomes) {
			c.sent(send(c.fd, c.unsent))
		}
		c.out.mu.Unlock()
	}
	clear(b.conns)
	b.conns = b.conns[:0]
}

// submit returns an outcome for each of the first connections, as many as the kernel took.
func (b *batch) submit() []outcome {
	for i, c := range b.conns {
		r := &b.requests[i]
		r.fd, r.address, r.length = uint32(c.fd), uint64(uintptr(unsafe.Pointer(&c.unsent[0]))), uint64(len(c.unsent))
	}
	taken, _, errno := unix.RawSyscall(unix.SYS_IO_SUBMIT, b.context, uintptr(len(b.conns)), uintptr(unsafe.Pointer(&b.list)))
	if errno != 0 {
		return nil
	}
	for got := uintptr(0); got < taken; {
		n, _, errno := unix.RawSyscall6(unix.SYS_IO_GETEVENTS, b.context, taken-got, taken-got, uintptr(unsafe.Pointer(&b.outcomes[got])), 0, 0)
		if errno == 0 {
			got += n
		} else if errno != unix.EINTR {
			panic("socket: io_getevents: " + errno.Error()) // nobody can tell what was sent
		}
	}
	return b.outcomes[:taken]
}
