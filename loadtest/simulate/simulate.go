// Package simulate runs a scenario on a virtual clock, with stated statement times.
//
// The scheduler is the proxy's own. The server is a model: its cores are shared equally
// among the running processes, and a statement is a fixed amount of work that divides
// evenly among its processes. There are no locks, disks or caches.
package simulate

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"pglanes/config"
	"pglanes/loadtest/result"
	"pglanes/loadtest/scenario"
	"pglanes/rm"
)

// Run simulates a scenario twice: with nothing in front of the server, and under its config.
func Run(ctx context.Context, s *scenario.Scenario) (*result.Report, error) {
	cfg, err := config.Load(s.Config)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	cores := cmp.Or(s.Cores, cfg.Capacity().Slots)
	direct, proxied := result.NewRecorder(s, scenario.Direct), result.NewRecorder(s, scenario.Proxied)
	var gov *governor
	for n := range s.Rounds {
		governed := newRound(s, n, cores, proxied)
		if gov, err = newGovernor(governed, cfg); err != nil {
			return nil, err
		}
		governed.gate = gov
		free := newRound(s, n, cores, direct)
		free.gate = openGate{free}
		for _, r := range []*round{governed, free} {
			if err := r.run(ctx); err != nil {
				return nil, fmt.Errorf("simulated %v: %w", r.now.Round(time.Second), err)
			}
		}
	}
	report := result.New(s, started, []*result.Recorder{direct, proxied})
	report.Simulated = true
	report.Setting = fmt.Sprintf("Simulated with cores = %d and slots = %d. Groups: %s.", cores, cfg.Capacity().Slots, gov.groups())
	return report, nil
}

// A gate stands between the clients and the server.
type gate interface {
	// admit leads, now or later, to the round's start or finish of the client.
	admit(*client)
	// release tells the gate that the client's statement has ended.
	release(*client)
	// check is called when the timer of a running statement expires.
	check(*client)
	// wake is when tick is next needed.
	wake() time.Duration
	tick()
}

// openGate starts everything at once, as a bare server does.
type openGate struct{ r *round }

func (g openGate) admit(c *client)   { g.r.start(c, c.statement().DOP) }
func (openGate) release(*client)     {}
func (openGate) check(*client)       {}
func (openGate) wake() time.Duration { return result.Never }
func (openGate) tick()               {}

type workload struct {
	*scenario.Workload
	index    int
	schedule *scenario.Schedule
	series   *result.Series
}

type client struct {
	w      *workload
	random *rand.Rand
	brake  scenario.Brake

	pending bool // it has a statement, which may not be due yet
	due     time.Duration
	picked  int
	dop     int // 0 unless its statement runs
	started time.Duration

	timer, work entry // its places in the round's timers and on the server

	ticket rm.Ticket
	meter  rm.Meter
}

func (c *client) statement() scenario.Statement { return c.w.Statements[c.picked] }

// round is one run of all workloads through one gate.
type round struct {
	s        *scenario.Scenario
	recorder *result.Recorder
	gate     gate

	now       time.Duration
	workloads []*workload
	clients   []*client
	timers    queue
	server    server
}

func newRound(s *scenario.Scenario, number, cores int, recorder *result.Recorder) *round {
	r := &round{s: s, recorder: recorder, server: server{cores: cores}}
	for i, sw := range s.Workloads {
		w := &workload{sw, i, s.Schedule(number, i), recorder.Workload(i)}
		r.workloads = append(r.workloads, w)
		for id := range w.Clients {
			c := &client{w: w, random: s.Random(number, i, id)}
			c.timer.client, c.work.client = c, c
			r.clients = append(r.clients, c)
			r.plan(c, 0)
		}
	}
	return r
}

func (r *round) run(ctx context.Context) error {
	const eventsPerInterruptCheck = 4096
	end := r.s.Warmup + r.s.Duration
	for events := 0; r.step(end); events++ {
		if events%eventsPerInterruptCheck == 0 && ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	for _, c := range r.clients {
		if c.pending {
			r.stop(c)
			c.w.series.Record(c.due, result.Never, "")
		}
	}
	for _, w := range r.workloads {
		for due := range w.schedule.Backlog() {
			w.series.Record(due, result.Never, "")
		}
	}
	r.recorder.EndRound()
	return nil
}

// step moves the clock to the next event and handles it. It reports false at the end.
func (r *round) step(end time.Duration) bool {
	done, doneAt := r.server.next(r.now)
	timer, timerAt := r.timers.first()
	at := max(r.now, min(doneAt, timerAt, r.gate.wake(), end))
	r.server.advance(at - r.now)
	r.now = at
	switch {
	case at == end:
		return false
	case doneAt <= at:
		r.finish(done, "")
	case timerAt > at:
		r.gate.tick()
	case timer.dop > 0:
		r.timers.remove(&timer.timer)
		r.gate.check(timer)
	default:
		r.timers.remove(&timer.timer)
		timer.picked = timer.w.Pick(timer.random)
		r.gate.admit(timer)
	}
	return true
}

// plan sets the timer for a free client's next statement.
func (r *round) plan(c *client, free time.Duration) {
	if c.due, c.pending = c.w.schedule.Next(free); c.pending {
		r.timers.put(&c.timer, c.due)
	}
}

// spread is how far a statement's time varies either way. Identical times would make the clients fall into step.
const spread = 0.1

func (r *round) start(c *client, dop int) {
	st := c.statement()
	c.dop, c.started = dop, r.now
	work := float64(st.Time) * float64(min(st.DOP, r.server.cores)) * (1 - spread + 2*spread*c.random.Float64())
	r.server.add(c, time.Duration(work/float64(dop)))
}

// stop takes a client's statement off the server, if it is there.
func (r *round) stop(c *client) {
	if c.dop > 0 {
		r.server.remove(c)
		c.w.series.Busy(float64(c.dop) * max(0, r.now-max(c.started, r.s.Warmup)).Seconds())
		c.dop = 0
	}
	r.timers.remove(&c.timer)
}

func (r *round) finish(c *client, failure string) {
	r.stop(c)
	c.w.series.Record(c.due, r.now, failure)
	r.plan(c, r.now+c.brake.Pause(failure != ""))
	r.gate.release(c)
}
