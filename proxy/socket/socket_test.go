package socket_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"pglanes/proxy/socket"
)

// dialer makes connected pairs, of which only the first is quick.
type dialer func() (quick, plain net.Conn)

// everyWay runs a test on both kinds of socket, in rounds and without them.
func everyWay(t *testing.T, test func(t *testing.T, pair dialer)) {
	for _, threads := range []int{1, 2} {
		for _, network := range []string{"tcp", "unix"} {
			t.Run(fmt.Sprintf("threads=%d/%s", threads, network), func(t *testing.T) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
				test(t, listen(t, network))
			})
		}
	}
}

func listen(t *testing.T, network string) dialer {
	address := "127.0.0.1:0"
	if network == "unix" {
		dir, err := os.MkdirTemp("", "socket") // t.TempDir is too long for a socket's name
		must(t, err)
		t.Cleanup(func() { os.RemoveAll(dir) })
		address = filepath.Join(dir, "s")
	}
	l, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return func() (quick, plain net.Conn) {
		plain, err := net.Dial(network, l.Addr().String())
		must(t, err)
		quick, err = l.Accept()
		must(t, err)
		quick = socket.Quick(quick)
		t.Cleanup(func() { plain.Close(); quick.Close() })
		return quick, plain
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestItIsANetConn(t *testing.T) {
	everyWay(t, func(t *testing.T, pair dialer) {
		nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
			a, b = pair()
			b = socket.Quick(b)
			return a, b, func() { a.Close(); b.Close() }, nil
		})
	})
}

// echo answers through a relay's small buffer until the stream ends, and then ends its own.
func echo(c net.Conn) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{c}, make([]byte, 1500))
	return cmp.Or(err, c.Close())
}

func closeWrite(c net.Conn) error { return c.(interface{ CloseWrite() error }).CloseWrite() }

// Clients send while their last message is being answered, and leave straight after a write.
// Both come too early for the runtime to notice, so a round that missed either would hang.
func TestManyBusySocketsLoseAndReorderNothing(t *testing.T) {
	everyWay(t, func(t *testing.T, pair dialer) {
		var all sync.WaitGroup
		for i := range 150 {
			server, client := pair()
			random := rand.NewChaCha8([32]byte{byte(i)})
			sent := make([]byte, 20_000)
			_, _ = random.Read(sent) // it cannot fail
			if i%2 == 0 {
				client = socket.Quick(client)
			}
			all.Go(func() { check(t, echo(server)) })
			all.Go(func() {
				for rest := sent; len(rest) > 0; runtime.Gosched() {
					n, err := client.Write(rest[:min(len(rest), 1+int(random.Uint64()%1200))])
					if rest = rest[n:]; !check(t, err) {
						break
					}
				}
				check(t, closeWrite(client))
			})
			all.Go(func() {
				if got, err := io.ReadAll(client); check(t, err) && !bytes.Equal(got, sent) {
					t.Errorf("client %d got %d bytes, which differ from the %d that it sent", i, len(got), len(sent))
				}
			})
		}
		all.Wait()
	})
}

func check(t *testing.T, err error) bool {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
	return err == nil
}

// The end of a stream that arrives with its last bytes raises no event of its own.
func TestTheEndIsSeenBehindTheLastBytes(t *testing.T) {
	everyWay(t, func(t *testing.T, pair dialer) {
		var all sync.WaitGroup
		defer all.Wait()
		var clients []net.Conn
		for range 200 { // more than skip the rounds
			server, client := pair()
			clients = append(clients, client)
			all.Go(func() { check(t, echo(server)) })
			exchange(t, client, client) // the server now waits
		}
		for _, client := range clients {
			_, err := client.Write([]byte("last"))
			must(t, cmp.Or(err, closeWrite(client)))
		}
		for _, client := range clients {
			if got, err := io.ReadAll(client); check(t, err) && string(got) != "last" {
				t.Errorf("got %q", got)
			}
		}
	})
}

func exchange(t *testing.T, from, to net.Conn) {
	t.Helper()
	_, err := from.Write([]byte("x"))
	must(t, err)
	_, err = to.Read(make([]byte, 1))
	must(t, err)
}

// fill makes small writes until the socket takes no more without waiting, and returns them. Without rounds, it takes none.
func fill(c net.Conn) (written []byte) {
	for refusals := 0; refusals < 20; runtime.Gosched() {
		refusals++
		if piece := bytes.Repeat([]byte{byte(len(written))}, 701); socket.TryWrite(c, piece) {
			written, refusals = append(written, piece...), 0
		}
	}
	return written
}

func TestAPeerThatDoesNotReadHoldsUpNoOtherAndLosesNothing(t *testing.T) {
	everyWay(t, func(t *testing.T, pair dialer) {
		stuck, sleeper := pair()
		want := append(fill(stuck), bytes.Repeat([]byte("0123456"), 3<<20)...)
		var all sync.WaitGroup
		defer all.Wait()
		all.Go(func() {
			_, err := stuck.Write(want[len(want)-7*(3<<20):])
			check(t, cmp.Or(err, stuck.Close()))
		})

		other, listener := pair()
		for range 100 {
			exchange(t, other, listener)
		}
		if got, err := io.ReadAll(sleeper); err != nil || !bytes.Equal(got, want) {
			t.Errorf("read %d of %d bytes: %v", len(got), len(want), err)
		}
	})
}

func TestCloseGivesUpOnAPeerThatDoesNotRead(t *testing.T) {
	everyWay(t, func(t *testing.T, pair dialer) {
		stuck, peer := pair()
		written := fill(stuck)
		closed := make(chan error, 1)
		go func() { closed <- stuck.Close() }()
		for stuck.SetWriteDeadline(time.Time{}) == nil { // this must not make Close wait for ever
			runtime.Gosched()
		}
		err := <-closed
		if got, _ := io.ReadAll(peer); (len(got) < len(written)) != (err != nil) {
			t.Errorf("%d of %d bytes arrived, and Close says %v", len(got), len(written), err)
		}
		if _, err := stuck.Write([]byte("x")); !errors.Is(err, net.ErrClosed) {
			t.Errorf("write after Close: %v", err)
		}
		if _, err := stuck.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("read after Close: %v", err)
		}
	})
}

func TestWritesToPeersThatHaveGoneFail(t *testing.T) {
	everyWay(t, func(t *testing.T, pair dialer) {
		var writers []func()
		for range 10 {
			c, gone := pair()
			must(t, gone.Close())
			writers = append(writers, func() {
				var err error
				for ; err == nil; runtime.Gosched() {
					_, err = c.Write([]byte("x"))
				}
				if _, ok := errors.AsType[*net.OpError](err); !ok {
					t.Errorf("%v is no network error", err)
				}
			})
		}
		var all sync.WaitGroup
		for _, write := range writers {
			all.Go(write)
		}
		all.Wait()
	})
}

func TestALaterDeadlineDoesNotTakeBackAWrite(t *testing.T) {
	everyWay(t, func(t *testing.T, pair dialer) {
		for range 100 { // sparse writes skip most rounds
			c, peer := pair()
			_, err := c.Write([]byte("kept"))
			must(t, cmp.Or(err, c.SetDeadline(time.Unix(1, 0))))
			if _, err := c.Write([]byte("late")); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("write past a deadline: %v", err)
			}
			must(t, c.Close())
			if got, err := io.ReadAll(peer); string(got) != "kept" || err != nil {
				t.Fatalf("got %q: %v", got, err)
			}
		}
	})
}
