package bench

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"pglanes/loadtest/scenario"
	"pglanes/loadtest/simulate"
	"pglanes/loadtest/throwaway"
	"pglanes/loadtest/throwaway/pgtest"
)

const sharesConfig = `slots = %d
[groups.reports]
[groups.etl]
[groups.adhoc]
[[rules]]
user = "reports"
group = "reports"
[[rules]]
user = "etl"
group = "etl"
[[rules]]
user = "adhoc"
group = "adhoc"
[plans.even]
ratio = { reports = 65, etl = 20, adhoc = 15 }
[plans.day]
levels = [{ reports = 90 }, { etl = 60, adhoc = 40 }]
`

const sharesScenario = `duration = "60s"
warmup = "3s"
workloads = [
  { name = "reports", user = "reports", clients = %d, time = "200ms", sql = "select pg_sleep(0.2)" },
  { name = "etl", user = "etl", clients = %[1]d, time = "1s", sql = "select pg_sleep(1)" },
  { name = "adhoc", user = "adhoc", clients = %[1]d, time = "500ms", sql = "select pg_sleep(0.5)" },
]`

// simulationConfig writes a proxy's file for a simulation. The config continues its [server] table.
func simulationConfig(b *testing.B, plan, config string) string {
	path := filepath.Join(b.TempDir(), "pglanes.toml")
	err := os.WriteFile(path, fmt.Appendf(nil, "plan = %q\n[server]\nurl = 'postgres://localhost'\n%s", plan, config), 0o644)
	return must(path, err)(b)
}

// measureShares reads the shares from a real server's own activity. It reports how far the
// worst of them is from the plan's, and from the simulator's.
func measureShares(b *testing.B, srv *throwaway.Server, plan string, slots int, text string, planned ...float64) {
	config := fmt.Sprintf(sharesConfig, slots)
	s := must(scenario.Parse(b.Name(), text, scenario.Options{}))(b)
	measured := run(b, s, io.Discard, scenario.Target{
		Name:    scenario.Proxied,
		URL:     srv.URLAt(startProxy(b, srv, plan, config).Addr, "reports", "postgres"),
		Monitor: srv.URL("postgres", "postgres"),
	})
	s.Config = simulationConfig(b, plan, config)
	simulated := must(simulate.Run(b.Context(), s))(b)

	var fromPlan, fromSimulation float64
	for i, w := range s.Workloads {
		share := *measured.Find(scenario.Proxied, w.Name).Share
		fromPlan = max(fromPlan, math.Abs(share-planned[i]))
		fromSimulation = max(fromSimulation, math.Abs(share-*simulated.Find(scenario.Proxied, w.Name).Share))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(fromPlan, "points-from-plan")
	b.ReportMetric(fromSimulation, "points-from-simulation")
}

func sharesServer(b *testing.B) *throwaway.Server {
	srv := pgtest.New(b, throwaway.Options{})
	pgtest.Role(b, srv, "reports", "etl", "adhoc")
	return srv
}

// BenchmarkShares keeps three groups busy, each with twice as many clients as there are slots.
func BenchmarkShares(b *testing.B) {
	srv := sharesServer(b)
	for _, slots := range []int{2, 8} {
		text := fmt.Sprintf(sharesScenario, 2*slots)
		b.Run(fmt.Sprintf("slots=%d/even", slots), func(b *testing.B) { measureShares(b, srv, "even", slots, text, 65, 20, 15) })
		b.Run(fmt.Sprintf("slots=%d/day", slots), func(b *testing.B) { measureShares(b, srv, "day", slots, text, 90, 6, 4) })
	}
}

const floodScenario = `duration = "30s"
warmup = "5s"
workloads = [
  { name = "long", user = "reports", clients = %d, time = "1s", sql = %q },
  { name = "flood", user = "adhoc", clients = 30, time = "20ms", sql = %q },
]`

// BenchmarkFlood sets a flood of short statements in a 15% group against long ones in a 65% group.
func BenchmarkFlood(b *testing.B) {
	srv := sharesServer(b)
	flood := func(b *testing.B, slots int, lasting func(seconds float64) string) {
		text := fmt.Sprintf(floodScenario, 2*slots, lasting(1), lasting(0.02))
		measureShares(b, srv, "even", slots, text, 100*65.0/80, 100*15.0/80)
	}
	for _, slots := range []int{2, 8} {
		b.Run(fmt.Sprintf("sleeping/slots=%d", slots), func(b *testing.B) {
			flood(b, slots, func(seconds float64) string { return fmt.Sprintf("select pg_sleep(%v)", seconds) })
		})
	}
	b.Run("working", func(b *testing.B) {
		const count, sample = "select count(*) from (select generate_series(1, %.0f)) as n", 1e7
		conn := pgtest.Connect(b, srv.URL("postgres", "postgres"))
		began := time.Now()
		must(conn.Exec(b.Context(), fmt.Sprintf(count, sample)))(b)
		rowsPerSecond := sample / time.Since(began).Seconds()
		flood(b, runtime.NumCPU(), func(seconds float64) string { return fmt.Sprintf(count, seconds*rowsPerSecond) })
	})
}

// BenchmarkSimulation simulates an hour of 10,000 sessions in 50 groups on 256 slots.
// Group n has the weight n; statements take 0.2 to 10 s, at DOP 1 to 4.
func BenchmarkSimulation(b *testing.B) {
	const groups, totalWeight = 50, 50 * 51 / 2
	var config, ratio, workloads strings.Builder
	for n := 1; n <= groups; n++ {
		fmt.Fprintf(&config, "[groups.g%d]\n[[rules]]\nuser = 'u%[1]d'\ngroup = 'g%[1]d'\n", n)
		fmt.Fprintf(&ratio, "g%d = %[1]d\n", n)
		length := []time.Duration{200 * time.Millisecond, time.Second, 10 * time.Second}[n%3]
		fmt.Fprintf(&workloads, "[[workloads]]\nname = 'w%d'\nuser = 'u%[1]d'\nclients = 200\ntime = '%v'\ndop = %d\n", n, length, 1+n%4)
	}
	path := simulationConfig(b, "all", "slots = 256\n"+config.String()+"[plans.all.ratio]\n"+ratio.String())
	s := must(scenario.Parse("hour", fmt.Sprintf("duration = '1h'\nwarmup = '0s'\nconfig = %q\n%s", path, &workloads), scenario.Options{Simulate: true}))(b)
	for b.Loop() {
		r := must(simulate.Run(b.Context(), s))(b)
		var worst, statements float64
		for i, w := range s.Workloads {
			got := r.Find(scenario.Proxied, w.Name)
			worst = max(worst, math.Abs(*got.Share-100*float64(i+1)/totalWeight))
			statements += float64(got.Completed)
		}
		b.ReportMetric(worst, "points-from-plan")
		b.ReportMetric(statements, "statements")
	}
}
