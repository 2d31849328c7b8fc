package scenario

import (
	"iter"
	"math/rand/v2"
	"sync"
	"time"
)

// Brake keeps a closed-loop client from spinning while its statements fail one after another.
type Brake struct{ failing bool }

// Pause returns how long the client rests after a statement.
func (b *Brake) Pause(failed bool) (pause time.Duration) {
	if failed && b.failing {
		pause = 10 * time.Millisecond
	}
	b.failing = failed
	return pause
}

// Random is one client's random stream. It does not depend on the target, so every target meets the same work.
func (s *Scenario) Random(round, workload, client int) *rand.Rand {
	return rand.New(rand.NewPCG(s.Seed, uint64(round)<<48|uint64(workload)<<32|uint64(client+1)))
}

// Schedule says when one workload's statements fall due in one round. Its times count
// from the start of the warm-up. It is safe for concurrent use.
type Schedule struct {
	w        *Workload
	from, to time.Duration

	mu      sync.Mutex
	random  *rand.Rand
	arrival time.Duration // the latest one handed out, in an open loop
}

// Schedule returns the schedule of the scenario's i-th workload.
func (s *Scenario) Schedule(round, i int) *Schedule {
	const noClient = -1
	sc := &Schedule{w: s.Workloads[i], to: s.Warmup + s.Workloads[i].Stop, random: s.Random(round, i, noClient)}
	if sc.w.Start > 0 {
		sc.from = s.Warmup + sc.w.Start
	}
	sc.arrival = sc.from
	return sc
}

// Next is the due time of the next statement for a client that is free from the given
// time, or false if the workload has stopped. In an open loop it may be in the past.
func (sc *Schedule) Next(free time.Duration) (due time.Duration, ok bool) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if sc.w.Rate > 0 {
		if sc.arrival < sc.to {
			sc.arrival += time.Duration(sc.random.ExpFloat64() / sc.w.Rate * float64(time.Second))
		}
		return sc.arrival, sc.arrival < sc.to
	}
	// The pause varies, so that clients do not march in step.
	due = max(free, sc.from) + time.Duration((0.5+sc.random.Float64())*float64(sc.w.Think))
	return due, due < sc.to
}

// Backlog takes the arrivals that no client has taken. A closed loop has none.
func (sc *Schedule) Backlog() iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		for sc.w.Rate > 0 {
			if due, ok := sc.Next(0); !ok || !yield(due) {
				return
			}
		}
	}
}
