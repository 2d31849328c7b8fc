// Package loadtest runs a scenario's workloads against real servers, and measures them.
//
// A workload is a set of clients, each with a connection of its own. In a closed loop a
// client sends its next statement after a pause. In an open loop statements fall due at
// random times whether or not the server keeps up, and wait for a free client; latency
// counts from the due time, so that a stall cannot hide the statements that it held back.
//
// Sub-packages: scenario and script read the files, result and report hold and print the
// figures, simulate stands in for this package on a virtual clock, and sandbox joins
// throwaway and star into a server to test against.
package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"pglanes/loadtest/result"
	"pglanes/loadtest/scenario"
)

// Run runs each round on each of the scenario's targets in turn, so that a drift in the
// machine's speed touches all alike. It writes a line to progress as each begins.
// If it fails after some turns have ended, it returns their report beside the error.
func Run(ctx context.Context, s *scenario.Scenario, progress io.Writer) (*result.Report, error) {
	started := time.Now()
	var recorders []*result.Recorder
	for _, t := range s.Targets {
		// A target that cannot work should fail now, not after the others' turns.
		if err := checkTarget(ctx, s, t); err != nil {
			return nil, fmt.Errorf("target %s: %w", t.Name, err)
		}
		recorders = append(recorders, result.NewRecorder(s, t.Name))
	}
	ended := false // has any turn
	for n := range s.Rounds {
		for i, t := range s.Targets {
			fmt.Fprintf(progress, "Round %d of %d: %s, for %v\n", n+1, s.Rounds, t.Name, s.Warmup+s.Duration)
			r := round{s: s, number: n, target: t, recorder: recorders[i]}
			err := r.run(ctx)
			ended = ended || err == nil
			if err == nil && r.shutOut.Load() {
				err = checkTarget(ctx, s, t) // it may have no later turn to show that it is gone
			}
			if err != nil {
				if err = fmt.Errorf("target %s: %w", t.Name, cmp.Or(ctx.Err(), err)); !ended {
					return nil, err
				}
				report := result.New(s, started, recorders)
				report.Stop(stopReason(err))
				return report, err
			}
		}
	}
	return result.New(s, started, recorders), nil
}

func stopReason(err error) string {
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	return oneLine(err.Error())
}

func checkTarget(ctx context.Context, s *scenario.Scenario, t scenario.Target) error {
	for i, w := range s.Workloads {
		c, err := openClient(ctx, t, w, 0, s.Random(0, i, 0))
		if err != nil {
			return err
		}
		c.close()
	}
	return nil
}

// round is one run of all workloads on one target.
type round struct {
	s        *scenario.Scenario
	number   int
	target   scenario.Target
	recorder *result.Recorder

	clients [][]client // by workload
	began   time.Time
	shutOut atomic.Bool // a client has failed to connect again
}

// connecting bounds the logins in progress, which cost the server far more than statements do.
const connecting = 8

func (r *round) run(ctx context.Context) error {
	defer r.close()
	if err := r.open(ctx); err != nil {
		return err
	}
	watch := newMonitor(ctx, r)
	defer watch.close()

	r.began = time.Now()
	running, stop := context.WithDeadline(ctx, r.began.Add(r.s.Warmup+r.s.Duration))
	defer stop()
	var wg sync.WaitGroup
	wg.Go(func() { watch.run(running) })
	for i := range r.s.Workloads {
		wg.Go(func() { r.drive(running, i) })
	}
	wg.Wait()
	if err := ctx.Err(); err != nil {
		return err
	}
	r.recorder.EndRound()
	return nil
}

func (r *round) open(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(connecting)
	for i, w := range r.s.Workloads {
		clients := make([]client, w.Clients)
		r.clients = append(r.clients, clients)
		for id := range clients {
			group.Go(func() (err error) {
				clients[id], err = openClient(ctx, r.target, w, id, r.s.Random(r.number, i, id))
				return err
			})
		}
	}
	return group.Wait()
}

func (r *round) close() {
	var wg sync.WaitGroup
	for _, clients := range r.clients {
		for _, c := range clients {
			if c != nil {
				wg.Go(c.close)
			}
		}
	}
	wg.Wait()
}

// now is the time since the round began.
func (r *round) now() time.Duration { return time.Since(r.began) }

// sleep reports whether it waited for all of d.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}
