//go:build !386

package socket

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func receive(fd int, buf []byte) (int, syscall.Errno) { return move(syscall.SYS_RECVFROM, fd, buf, 0) }

func send(fd int, buf []byte) (int, syscall.Errno) {
	return move(syscall.SYS_SENDTO, fd, buf, syscall.MSG_NOSIGNAL)
}

// poll finds the sockets that are ready now, and reports whether it could.
func poll(sockets []unix.PollFd) bool {
	var noWait unix.Timespec
	_, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&sockets[0])), uintptr(len(sockets)), uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return errno == 0
}

// move cannot block, since the socket is non-blocking, so the runtime need not be told of it.
func move(number uintptr, fd int, buf []byte, flags uintptr) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(number, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)), flags, 0, 0)
		if errno == 0 {
			return int(n), 0
		} else if errno != syscall.EINTR {
			return 0, errno
		}
	}
}
