package simulate

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"pglanes/config"
	"pglanes/loadtest/result"
	"pglanes/loadtest/scenario"
	"pglanes/rm"
)

// governor is the proxy's gate: it carries out what the scheduler and the limits decide.
type governor struct {
	r         *round
	policy    *rm.Policy
	scheduler *rm.Scheduler
	classes   []class   // by workload
	changed   []*client // whose tickets the scheduler has touched since settle
	settling  bool
}

// class is what the proxy would know of a workload.
type class struct {
	group string
	admin bool
	sizes []rm.Size // by statement
}

func newGovernor(r *round, cfg *config.Config) (*governor, error) {
	g := &governor{r: r, policy: cfg.Policy, scheduler: rm.NewScheduler(0, cfg.Policy, cfg.Capacity())}
	history := rm.NewHistory()
	for _, w := range r.workloads {
		id := rm.Identity{User: w.User, Database: w.Database, Application: w.Application, Address: netip.AddrFrom4([4]byte{127, 0, 0, 1})}
		if database, ok := cfg.Services[w.Database]; ok {
			id.Service, id.Database = w.Database, database
		}
		match := g.policy.Match(id, nil)
		if match.Deny {
			return nil, fmt.Errorf("workload %s: rule %d denies its login", w.Name, match.Rule)
		}
		cl := class{group: match.Group, admin: g.policy.IsAdmin(w.User)}
		for i, st := range w.Statements {
			cl.sizes = append(cl.sizes, g.size(history, shape(w, i), st))
		}
		g.classes = append(g.classes, cl)
	}
	for _, c := range r.clients {
		c.ticket.OnChange = func() { g.changed = append(g.changed, c) }
		if refusal := g.scheduler.OpenSession(g.classes[c.w.index].group); refusal != nil {
			return nil, fmt.Errorf("workload %s: %w", c.w.Name, refusal)
		}
	}
	return g, nil
}

// groups says which group the rules gave each workload.
func (g *governor) groups() string {
	var list []string
	for i, cl := range g.classes {
		list = append(list, g.r.workloads[i].Name+" in "+cl.group)
	}
	return strings.Join(list, ", ")
}

func shape(w *workload, statement int) uint64 { return uint64(w.index)<<32 | uint64(statement+1) }

// size is what the proxy makes of a statement that it has seen a few times.
func (g *governor) size(history *rm.History, shape uint64, st scenario.Statement) rm.Size {
	const seen = 4
	statement := rm.Statement{Shape: shape, Values: shape, Width: rm.Planned, Explainable: true}
	probe := rm.Probe{Outcome: rm.Explained, Cost: float64(st.Time.Microseconds()), Workers: st.DOP - 1}
	for range seen {
		history.Record(g.policy, statement, rm.Run{Took: st.Time, Probe: probe, Workers: probe.Workers, Finished: true})
	}
	return history.Size(g.policy, statement, probe, st.DOP)
}

func (g *governor) admit(c *client) {
	cl := g.classes[c.w.index]
	c.meter = rm.Meter{}
	c.ticket.Group, c.ticket.Shape, c.ticket.Size = cl.group, shape(c.w, c.picked), cl.sizes[c.picked]
	switch {
	case cl.admin:
		g.scheduler.Resume(g.r.now, &c.ticket)
	case g.applyLimits(c, rm.Usage{Estimated: c.statement().Time}):
		g.scheduler.Admit(g.r.now, &c.ticket)
	}
	g.changed = append(g.changed, c)
	g.settle()
}

func (g *governor) release(c *client) {
	g.scheduler.Release(g.r.now, &c.ticket)
	g.settle()
}

func (g *governor) check(c *client) {
	if g.applyLimits(c, rm.Usage{Elapsed: g.r.now - c.started}) {
		g.setTimer(c)
	}
	g.settle()
}

func (g *governor) wake() time.Duration {
	if at, ok := g.scheduler.NextWake(); ok {
		return at
	}
	return result.Never
}

func (g *governor) tick() {
	g.scheduler.Tick(g.r.now)
	g.settle()
}

// settle acts on the scheduler's decisions, which cannot be done from inside its callback.
func (g *governor) settle() {
	if g.settling {
		return
	}
	g.settling = true
	for i := 0; i < len(g.changed); i++ { // acting on one may add more
		switch c := g.changed[i]; {
		case c.ticket.State() == rm.Refused:
			g.r.finish(c, c.ticket.Refusal().Message)
		case c.ticket.State() == rm.Running && c.dop == 0 && g.policy.Observe:
			g.r.start(c, c.statement().DOP)
		case c.ticket.State() == rm.Running && c.dop == 0:
			g.r.start(c, c.ticket.DOP())
			g.setTimer(c)
		}
	}
	g.changed, g.settling = g.changed[:0], false
}

// applyLimits reports whether the statement may go on.
func (g *governor) applyLimits(c *client, usage rm.Usage) bool {
	for !g.policy.Observe && !g.classes[c.w.index].admin {
		limit, passed := c.meter.Check(g.policy.Group(c.ticket.Group), usage)
		switch {
		case !passed:
			return true
		case limit.Action == rm.Switch && c.dop == 0:
			c.ticket.Group = limit.To
		case limit.Action == rm.Switch:
			g.scheduler.Move(g.r.now, &c.ticket, limit.To)
		case limit.Action != rm.Log:
			g.r.finish(c, limit.Refusal(c.ticket.Group).Message)
			return false
		}
	}
	return true
}

// setTimer wakes a running statement just past its next elapsed limit.
func (g *governor) setTimer(c *client) {
	next := result.Never
	for _, limit := range g.policy.Group(c.ticket.Group).Limits {
		if at := c.started + time.Duration(limit.Threshold) + 1; limit.Trigger == rm.Elapsed && at > g.r.now {
			next = min(next, at)
		}
	}
	if next != result.Never {
		g.r.timers.put(&c.timer, next)
	}
}
