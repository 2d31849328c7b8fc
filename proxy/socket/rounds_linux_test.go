//go:build !386

package socket

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// inRounds returns a connection with rounds of its own, and its peer.
func inRounds(t *testing.T) (*conn, net.Conn) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	threads := runtime.GOMAXPROCS(1)
	t.Cleanup(func() { runtime.GOMAXPROCS(threads) })
	var ends [2]net.Conn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		if ends[i], err = net.FileConn(file); cmp.Or(err, file.Close()) != nil {
			t.Fatal(err)
		}
	}
	c := Quick(ends[0]).(*conn)
	c.rounds = &rounds{}
	t.Cleanup(func() { c.Close(); ends[1].Close() })
	return c, ends[1]
}

func TestAKernelWithBatchesPassesTheTrial(t *testing.T) {
	var context uintptr
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&context)), 0); errno != 0 {
		t.Skipf("io_setup: %v", errno)
	}
	if sharedRounds().batch.context == 0 {
		t.Error("writes are sent one by one")
	}
}

func TestARoundThatFindsAWriterBusyLeavesNothingBehind(t *testing.T) {
	c, peer := inRounds(t)
	c.rounds.start = func() {}
	if _, err := c.Write([]byte("held")); err != nil {
		t.Fatal(err)
	}
	c.out.mu.Lock()
	c.rounds.run()
	c.out.mu.Unlock()
	got := make([]byte, 4)
	if _, err := io.ReadFull(peer, got); err != nil || string(got) != "held" {
		t.Errorf("got %q: %v", got, err)
	}
}

func TestAnInterruptionKeepsTheDeadline(t *testing.T) {
	c, _ := inRounds(t)
	if err := c.SetReadDeadline(time.Now().Add(time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	c.interrupt()
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read past a deadline: %v", err)
	}
}

func TestANewDeadlineKeepsTheInterruption(t *testing.T) {
	c, peer := inRounds(t)
	c.interrupt()
	_, err := peer.Write([]byte("x"))
	if err = cmp.Or(err, c.SetReadDeadline(time.Time{})); err != nil {
		t.Fatal(err)
	}
	if _, err := c.stream.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the runtime would not have woken a Read: %v", err)
	}
	if n, err := c.Read(make([]byte, 1)); n != 1 {
		t.Errorf("the Read after it: %v", err)
	}
}
