package loadtest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"pglanes/loadtest/result"
	"pglanes/loadtest/scenario"
)

// drive runs the i-th workload until it stops or ctx ends.
func (r *round) drive(ctx context.Context, i int) {
	w, series := r.s.Workloads[i], r.recorder.Workload(i)
	schedule := r.s.Schedule(r.number, i)
	var wg sync.WaitGroup
	for _, c := range r.clients[i] {
		wg.Go(func() {
			var brake scenario.Brake
			for due, ok := schedule.Next(0); ok; due, ok = schedule.Next(r.now()) {
				if !sleep(ctx, due-r.now()) {
					series.Record(due, result.Never, "")
					return
				}
				err := c.run(ctx)
				series.Record(due, r.now(), describe(err))
				if _, ok := errors.AsType[*pgconn.ConnectError](err); ok && ctx.Err() == nil {
					r.shutOut.Store(true)
				}
				if w.Rate == 0 {
					sleep(ctx, brake.Pause(err != nil))
				}
			}
		})
	}
	wg.Wait()

	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		for due := range schedule.Backlog() {
			series.Record(due, result.Never, "")
		}
	}
}

// describe is an error as one line of a report, or "".
func describe(err error) string {
	if err == nil {
		return ""
	}
	text := err.Error()
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		text = fmt.Sprintf("%s (SQLSTATE %s)", pgErr.Message, pgErr.Code)
	}
	return fmt.Sprintf("%.300s", oneLine(text))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
