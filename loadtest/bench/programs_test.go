package bench

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"pglanes/loadtest"
	"pglanes/loadtest/report"
	"pglanes/loadtest/result"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/throwaway"
	"pglanes/loadtest/throwaway/pgtest"
)

var (
	binary    = flag.String("pglanes", "", "the pglanes binary to measure; default: built from this tree")
	pgbouncer = flag.String("pgbouncer", "pgbouncer", "the PgBouncer binary to compare with")
	rounds    = flag.Int("rounds", 3, "how many times each target takes its turn")
	turn      = flag.Duration("turn", 0, "the measured length of a turn; default: each benchmark's own")
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(b testing.TB) T {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
		return v
	}
}

func output(b *testing.B, program string, args ...string) string {
	b.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

// cpuTime is the CPU time that a daemon has used so far, in seconds, or 0 where there is no /proc.
func cpuTime(d pgtest.Daemon) float64 {
	p, err := procfs.NewProc(d.PID)
	if err != nil {
		return 0
	}
	stat, _ := p.Stat()
	return stat.CPUTime()
}

// startProxy runs pglanes serve. The config continues its [server] table.
func startProxy(b *testing.B, srv *throwaway.Server, plan, config string) pgtest.Daemon {
	b.Helper()
	program := *binary
	if program == "" {
		program = filepath.Join(b.TempDir(), "pglanes.exe")
		output(b, "go", "build", "-o", program, "pglanes/cmd/pglanes")
	}
	head := fmt.Sprintf("listen = '127.0.0.1:PORT'\nplan = %q\n[server]\nurl = %q\n", plan, srv.URL("postgres", "postgres")+"?sslmode=disable")
	return pgtest.StartDaemon(b, srv, head+config, program, "serve", "-c")
}

// startPgBouncer runs PgBouncer for the given users. The config continues its [pgbouncer] section.
func startPgBouncer(b *testing.B, srv *throwaway.Server, database, config string, users ...string) pgtest.Daemon {
	b.Helper()
	program := pgtest.Program(b, *pgbouncer)
	version, _, _ := strings.Cut(output(b, program, "--version"), "\n")
	fmt.Println(version)
	return pgtest.PgBouncer{Program: program, Settings: config, Database: database, Users: users}.Start(b, srv)
}

// run runs a scenario on the targets, and prints its table.
func run(b *testing.B, s *scenario.Scenario, progress io.Writer, targets ...scenario.Target) *result.Report {
	b.Helper()
	s.Targets, s.Duration = targets, cmp.Or(*turn, s.Duration)
	for _, w := range s.Workloads {
		w.Stop = s.Duration
	}
	r := must(loadtest.Run(b.Context(), s, progress))(b)
	if err := report.Table(os.Stdout, r); err != nil {
		b.Fatal(err)
	}
	return r
}

// alternate measures each of n things in turn, for the given number of rounds. It returns each one's figures.
func alternate(rounds, n int, measure func(i int) float64) [][]float64 {
	figures := make([][]float64, n)
	for round := range rounds {
		for j := range n {
			i := (round + j) % n // no one always goes first
			figures[i] = append(figures[i], measure(i))
		}
	}
	return figures
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// compare reports the medians of two alternating measurements, and the median of their ratios in each round.
func compare(b *testing.B, rounds int, unit, ours, theirs string, measure func(i int) float64) {
	figures := alternate(rounds, 2, measure)
	var ratios []float64
	for round := range rounds {
		ratios = append(ratios, figures[0][round]/figures[1][round])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(figures[0]), ours+"-"+unit)
	b.ReportMetric(median(figures[1]), theirs+"-"+unit)
	b.ReportMetric(median(ratios), "ratio")
	b.ReportMetric(slices.Min(ratios), "ratio-low")
	b.ReportMetric(slices.Max(ratios), "ratio-high")
}
