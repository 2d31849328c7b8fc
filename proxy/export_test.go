package proxy

import (
	"context"
	"net"
	"sync"
)

// ServeListener serves the clients of one more listener, until it is closed and they have gone.
func (p *Proxy) ServeListener(ctx context.Context, l net.Listener) {
	var clients sync.WaitGroup
	p.accept(lifetime{accepting: ctx, serving: ctx}, l, &clients)
	clients.Wait()
}
