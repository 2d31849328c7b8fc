package proxy

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"pglanes/proxy/listen"
	"pglanes/proxy/socket"
)

// listen opens every address, or none.
func (p *Proxy) listen(addresses ...string) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, address := range addresses {
		l, takenOver, err := listen.Open(address)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%w; stop what is using it, or set another address", err), closeAll(listeners))
		}
		if takenOver {
			p.log.Warn("took over an address from another process, which now gets no new connections", "address", address)
		}
		listeners = append(listeners, l)
	}
	return listeners, nil
}

func closeAll(listeners []net.Listener) (err error) {
	for _, l := range listeners {
		err = errors.Join(err, l.Close())
	}
	return err
}

// accept serves each client of l, until l is closed.
func (p *Proxy) accept(life lifetime, l net.Listener, clients *sync.WaitGroup) {
	for {
		conn, err := l.Accept()
		switch {
		case err == nil:
			count := int(p.clients.Add(1))
			p.arrived.Store(int64(clock()))
			clients.Go(func() {
				p.survive(func() { p.serveClient(life, socket.Quick(conn), count) }, &p.mu)
			})
		case errors.Is(err, net.ErrClosed):
			return
		default:
			// Out of descriptors, most likely. Open sessions go on meanwhile.
			p.log.Error("cannot accept a connection", "error", err)
			pause(life.accepting, 100*time.Millisecond)
		}
	}
}
