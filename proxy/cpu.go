package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"pglanes/config"
	"pglanes/proxy/admin"
	"pglanes/proxy/cgroup"
	"pglanes/rm"
)

const (
	// workerInterval is how often new workers are looked for, while a statement that may have them runs.
	workerInterval = 4 * time.Millisecond
	// cpuRetryInterval is how often a server that is up, and whose CPU cannot be shared, is tried.
	cpuRetryInterval = 5 * time.Second
)

// cpuShares tells a server's cgroup.Governor what the sessions are doing. A nil one, without [cpu], does nothing.
type cpuShares struct {
	server   *server
	ledger   cgroup.Ledger
	wake     chan struct{}
	blockers atomic.Pointer[map[uint32][]uint32]

	postmaster atomic.Pointer[cgroup.Postmaster] // nil while the shares are not in force
	failure    atomic.Pointer[error]             // why not

	// Only run touches these.
	governor *cgroup.Governor // nil while the server is down
	sessions []*session
	backends []cgroup.Backend
}

// newCPUShares returns nil for a server whose CPU is not to be shared.
func newCPUShares(sv *server, cfg *config.Config) *cpuShares {
	if !cfg.CPU.Enforce || !cfg.IsHost(sv.host.Address) {
		return nil
	}
	c := &cpuShares{server: sv, wake: make(chan struct{}, 1)}
	c.blocked(nil)
	c.failure.Store(new(cgroup.ErrStopped))
	return c
}

// openCPU fails if the CPU can be shared on none of the hosts of server.url. One that cannot be asked gets the benefit of the doubt.
func (p *Proxy) openCPU(cfg *config.Config) error {
	if !cfg.CPU.Enforce {
		return nil
	}
	reason, hope := cgroup.Supported(), false
	for _, host := range cfg.Hosts {
		sv := serverAt(p.servers(), host.Address)
		err := cgroup.ErrStopped
		if sv.up.Load() {
			err = sv.cpu.open()
		}
		reason, hope = cmp.Or(reason, err), hope || err == nil || passing(err)
		sv.running.Go(func() { sv.cpu.run(sv.ctx) })
	}
	if hope && cgroup.Supported() == nil {
		return nil
	}
	return &config.Error{File: cfg.Path, Key: "cpu.enforce", Problem: reason.Error(), Fix: "without [cpu], pglanes shares the server by admission alone"}
}

// passing reports whether a failure may end with no change in the set-up.
func passing(err error) bool {
	return errors.Is(err, cgroup.ErrStopped) || errors.Is(err, cgroup.ErrNoLogin)
}

func (c *cpuShares) open() (err error) {
	sv := c.server
	if c.governor, err = cgroup.Open(sv.ctx, sv.host.URL, &c.ledger); err != nil {
		return err
	}
	c.postmaster.Store(new(c.governor.Postmaster()))
	sv.proxy.log.Info("CPU shares are in force", "cgroup", c.governor.Dir(), "version", c.governor.Version())
	if rivals := c.governor.Rivals(); rivals > 0 {
		sv.proxy.log.Warn("other proxies share this server's CPU too; each applies the plan and max_cpu to its own sessions", "others", rivals)
	}
	return nil
}

func (c *cpuShares) close() {
	c.postmaster.Store(nil)
	if err := c.governor.Close(); err != nil {
		c.server.proxy.log.Error("cannot remove the cgroups", "cgroup", c.governor.Dir(), "error", err)
	}
	c.governor = nil
}

// run governs the server, and each that replaces it, until ctx ends.
func (c *cpuShares) run(ctx context.Context) {
	failures := 0
	for wait := time.Duration(0); c.governor != nil || pause(ctx, wait); {
		err := cgroup.ErrStopped
		if c.governor == nil && c.server.up.Load() {
			err = c.open()
		}
		if c.governor != nil {
			failures, err = 0, c.govern(ctx)
			c.close()
		}
		if ctx.Err() != nil {
			return
		}
		c.failure.Store(&err)
		if wait = pollInterval; errors.Is(err, cgroup.ErrStopped) {
			continue
		}
		// A login fails when the server has only just stopped, which the control connection is about to tell.
		const doubt = 3
		was := failures
		if wait, failures = retryInterval, failures+1; !passing(err) {
			wait, failures = cpuRetryInterval, max(failures, doubt)
		}
		if was < doubt && failures >= doubt {
			c.server.proxy.admin.Report(admin.Event{
				Kind: admin.CPUSharesOff, Setting: "cpu.enforce",
				Detail: fmt.Sprintf("on %s, max_cpu and cpu limits do nothing either: %v", c.server.host.Address, err),
			})
		}
	}
}

// state says whether the shares are in force, and if not why; "" without [cpu].
func (c *cpuShares) state() string {
	switch {
	case c == nil:
		return ""
	case c.postmaster.Load() != nil:
		return admin.CPUSharesOn
	}
	return "off: " + (*c.failure.Load()).Error()
}

// govern returns when ctx ends or the governor fails.
func (c *cpuShares) govern(ctx context.Context) error {
	rounds, scans := time.NewTicker(monitorInterval), time.NewTimer(0)
	defer rounds.Stop()
	defer scans.Stop()
	var scanEvery, scanned time.Duration
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-rounds.C:
			scanEvery, err = c.round()
		case <-c.wake:
			scanEvery, err = c.round()
		case <-scans.C:
			scanned, err = clock(), c.governor.FollowWorkers()
		}
		if err != nil {
			return err
		}
		scans.Reset(scanned + scanEvery - clock())
	}
}

// round measures and places every backend. It returns how often to look for workers.
func (c *cpuShares) round() (scanEvery time.Duration, err error) {
	p, now := c.server.proxy, clock()
	scanEvery, c.sessions, c.backends = time.Second, p.openSessions(c.sessions), c.backends[:0]
	for _, s := range c.sessions {
		if s.server != c.server {
			continue
		}
		s.mu.Lock()
		if s.provenLocal() {
			s.meterCPU(now, c.governor.TakeWorkerTime(int(s.key.PID)))
			c.backends = append(c.backends, s.chooseLane(now, c.governor))
		}
		if r := s.current(); r != nil && (r.granted > 1 || r.workers > 0) {
			scanEvery = workerInterval
		} else if s.cpu.long {
			scanEvery = min(scanEvery, monitorInterval)
		}
		s.mu.Unlock()
	}
	return scanEvery, c.governor.Steer(p.policy(), c.backends, *c.blockers.Load())
}

// blocked passes on who waits for whose locks.
func (c *cpuShares) blocked(blockers map[uint32][]uint32) {
	if c != nil {
		c.blockers.Store(&blockers)
	}
}

// addTime fills in the CPU time of the server's groups.
func (c *cpuShares) addTime(groups []rm.GroupStatus) {
	for i := 0; c != nil && i < len(groups); i++ {
		groups[i].CPUTime = c.ledger.Total(groups[i].Name)
	}
}
