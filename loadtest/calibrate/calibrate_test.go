package calibrate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"pglanes/loadtest/throwaway"
	"pglanes/loadtest/throwaway/pgtest"
	"pglanes/proxy/proxytest"
)

func TestSlotsAreTheKneeOfTheCurve(t *testing.T) {
	for cores, want := range map[int][]int{
		1:  {1, 2, 3},
		2:  {1, 2, 3, 4},
		16: {1, 2, 3, 4, 6, 8, 12, 16, 24, 32},
	} {
		var curve Curve
		var steps []int
		for n := 1; !curve.Flat(); n = next(n) {
			// Past the cores there is only a little to gain.
			curve, steps = append(curve, Point{n, float64(min(n, cores)) + 0.001*float64(n)}), append(steps, n)
		}
		if curve.Slots() != cores || !slices.Equal(steps, want) {
			t.Errorf("%d cores: %d slots after %v", cores, curve.Slots(), steps)
		}
	}
}

func TestOnARealServer(t *testing.T) {
	srv := pgtest.New(t, throwaway.Options{})
	pgtest.Role(t, srv, "reader")
	err := srv.Exec(t.Context(), "postgres", `create table "Big one" with (fillfactor = 10) as
		select repeat('x', 700) from generate_series(1, 600); analyze "Big one"`)
	if err != nil {
		t.Fatal(err)
	}
	measure := func(user, sql string) (string, Curve, error) {
		c, err := Open(t.Context(), srv.URL(user, "postgres"), sql)
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		curve, err := c.Measure(t.Context(), 20*time.Millisecond, 2, func(Curve) {})
		return c.Subject, curve, err
	}
	for user, want := range map[string]string{"postgres": "Big one", "reader": "generated rows"} {
		if subject, curve, err := measure(user, ""); err != nil || len(curve) != 2 || curve[1].Throughput <= 0 || !strings.Contains(subject, want) {
			t.Errorf("as %s: scanned %s: %v, %v", user, subject, curve, err)
		}
	}
	if _, _, err := measure("postgres", `delete from "Big one"`); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("a write was not refused: %v", err)
	}
	interruptedScanStops(t, srv)
	if _, err := Open(t.Context(), proxytest.Start(t, srv, "").URL("reader", "postgres"), ""); err == nil || !strings.Contains(err.Error(), "pglanes proxy") {
		t.Errorf("the proxy's port was not refused: %v", err)
	}
}

func interruptedScanStops(t *testing.T, srv *throwaway.Server) {
	c, err := Open(t.Context(), srv.URL("reader", "postgres"), "select pg_sleep(50)")
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan error, 1)
	go func() {
		_, err := c.Measure(ctx, time.Second, 1, func(Curve) {})
		ended <- err
	}()
	conn := pgtest.Connect(t, srv.URL("postgres", "postgres"))
	sleeping := func() (yes bool) {
		err := conn.QueryRow(t.Context(), "select exists (select from pg_stat_activity where wait_event = 'PgSleep')").Scan(&yes)
		return err == nil && yes
	}
	pgtest.Eventually(t, "the query to start", sleeping)
	interrupt()
	if err := <-ended; !errors.Is(err, context.Canceled) || sleeping() {
		t.Errorf("got %v, and the query runs: %t", err, sleeping())
	}
}
