package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"pglanes/config"
	"pglanes/proxy/admin"
	"pglanes/proxy/auth"
	"pglanes/rm"
)

// Proxy accepts clients and governs their statements.
type Proxy struct {
	log       *slog.Logger
	admin     *admin.Admin
	cfg       atomic.Pointer[config.Config]
	tls       atomic.Pointer[tls.Config]
	inForce   atomic.Pointer[inForce]
	listeners []net.Listener
	http      net.Listener // nil without admin.http
	machines  machines

	history    *rm.History
	quarantine *rm.Quarantine

	clients  atomic.Int64 // connections, those still logging in included
	arrived  atomic.Int64 // the clock when the latest client connected or logged in
	closed   atomic.Bool  // no client is accepted any more
	stopping atomic.Bool  // sessions end when they are between transactions

	changing sync.Mutex // held through a reload or a change of plan
	choice   planChoice

	mu       sync.Mutex
	sessions map[auth.Key]*session // by cancel key
}

// origin is the zero of the clock that rm is given.
var origin = time.Now()

func clock() time.Duration { return time.Since(origin) }

// New starts to listen. If the server is up, it also checks that cfg can work there.
func New(cfg *config.Config, log *slog.Logger) (*Proxy, error) {
	p := &Proxy{
		log:        log,
		history:    rm.NewHistory(),
		quarantine: rm.NewQuarantine(),
		sessions:   map[auth.Key]*session{},
	}
	p.admin = admin.New(operator{p}, log)
	p.cfg.Store(cfg)
	p.inForce.Store(p.choice.choose(cfg.Policy, time.Now()))
	for _, w := range cfg.Warnings() {
		log.Warn("check the file", "detail", w.Error())
	}
	tlsConfig, err := auth.LoadTLS(cfg.TLS)
	if err != nil {
		return nil, err
	}
	p.tls.Store(tlsConfig)
	if err = p.openMachines(cfg); err != nil {
		return nil, err
	}
	addresses := cfg.Listen
	if cfg.Admin.HTTP != "" {
		addresses = append(slices.Clone(addresses), cfg.Admin.HTTP)
	}
	if err = p.openCPU(cfg); err == nil {
		p.listeners, err = p.listen(addresses...)
	}
	if err != nil {
		p.closeMachines()
		return nil, err
	}
	if cfg.Admin.HTTP != "" {
		p.listeners, p.http = p.listeners[:len(cfg.Listen)], p.listeners[len(cfg.Listen)]
	}
	return p, nil
}

// Addr returns the first address that the proxy listens on.
func (p *Proxy) Addr() net.Addr { return p.listeners[0].Addr() }

// HTTPAddr returns the address of the dashboard, or nil if there is none.
func (p *Proxy) HTTPAddr() net.Addr {
	if p.http == nil {
		return nil
	}
	return p.http.Addr()
}

// Reload reads the file again, as the console's RELOAD does, and logs how that went under the caller's name.
func (p *Proxy) Reload(caller string) { p.admin.Reload(caller) }

// Serve runs the proxy until ctx ends. It then accepts no more clients, ends each
// session when it is between transactions or stop_timeout has passed, and returns.
func (p *Proxy) Serve(ctx context.Context) error {
	defer p.closeMachines()

	// Sessions need the monitors until the last of them has gone.
	var monitors, clients sync.WaitGroup
	monitorCtx, stopMonitors := context.WithCancel(context.WithoutCancel(ctx))
	defer monitors.Wait()
	defer stopMonitors()
	monitors.Go(func() { p.monitor(monitorCtx) })
	monitors.Go(func() { p.followWindows(monitorCtx) })
	monitors.Go(func() { p.admin.Sample(monitorCtx) })
	if p.http != nil {
		p.log.Info("dashboard", "url", "http://"+p.http.Addr().String())
		monitors.Go(func() { p.admin.Serve(monitorCtx, p.http, func() config.Admin { return p.cfg.Load().Admin }) })
	}

	life := lifetime{accepting: ctx}
	var endSessions context.CancelFunc
	life.serving, endSessions = context.WithCancel(monitorCtx)
	defer endSessions()
	for _, l := range p.listeners {
		p.log.Info("listening", "address", l.Addr().String(), "server", p.primary().address.String(), "plan", p.policy().Plan)
		clients.Go(func() { p.accept(life, l, &clients) })
	}
	<-ctx.Done()
	p.closed.Store(true)
	err := closeAll(p.listeners)
	p.log.Info("stopping", "clients", p.clients.Load())
	defer time.AfterFunc(p.cfg.Load().StopTimeout, endSessions).Stop()
	p.spareNewcomers(life.serving)
	p.stopping.Store(true)
	clients.Wait()
	if err != nil {
		return fmt.Errorf("stop listening: %w", err)
	}
	return nil
}

// spareNewcomers holds back a stop while a client has only just come. To one that connects
// for a single statement, a session that ends before it is as bad as a refused connection.
func (p *Proxy) spareNewcomers(ctx context.Context) {
	const firstStatement = time.Second
	for p.clients.Load() > 0 && clock()-time.Duration(p.arrived.Load()) < firstStatement {
		if !pause(ctx, monitorInterval) {
			return
		}
	}
}

// lifetime is the two steps of a stop.
type lifetime struct {
	accepting context.Context // ends when the stop begins
	serving   context.Context // ends when it has no more patience
}

// pause sleeps for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// openSessions returns the sessions that are logged in, reusing the room of into.
func (p *Proxy) openSessions(into []*session) []*session {
	clear(into)
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.AppendSeq(into[:0], maps.Values(p.sessions))
}
