package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"pglanes/loadtest/result"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/throwaway/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func parse(t *testing.T, text string, urls ...string) *scenario.Scenario {
	t.Helper()
	var opts scenario.Options
	for i, url := range urls {
		opts.Targets = append(opts.Targets, scenario.Target{Name: fmt.Sprint("t", i+1), URL: url})
	}
	s, err := scenario.Parse("test", text, opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func mustRun(t *testing.T, text string, urls ...string) *result.Report {
	t.Helper()
	r, err := Run(t.Context(), parse(t, text, urls...), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestCountsAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	srv := pgtest.Shared(t)
	pgtest.Role(t, srv, "writer")
	db := pgtest.Database(t, srv)
	if err := srv.Exec(t.Context(), db, "create table seen (who text, app text, n int, word text); grant all on seen to writer"); err != nil {
		t.Fatal(err)
	}
	text := "duration = '2s'\nwarmup = '0s'\n"
	protocols := []string{"simple", "extended", "prepared"}
	for _, protocol := range protocols {
		text += fmt.Sprintf(`[[workloads]]
name = %q
protocol = %[1]q
application = "my %[1]s"
user = "writer"
database = %q
clients = 2
think = "10ms"
choices.word = ["it's"]
sql = '''
\set n random(1, 3)
insert into seen values (current_user, current_setting('application_name'), :n, :word)'''
`, protocol, db)
	}
	r := mustRun(t, text, srv.URL("postgres", "postgres"))

	conn := pgtest.Connect(t, srv.URL("postgres", db))
	for _, protocol := range protocols {
		var rows int64
		err := conn.QueryRow(t.Context(), `select count(*) from seen where who = 'writer' and app = $1 and n between 1 and 3 and word = 'it''s'`, "my "+protocol).Scan(&rows)
		if w := r.Find("t1", protocol); err != nil || w.Errors > 0 || w.Completed == 0 || rows < w.Completed || rows > w.Completed+w.Unfinished {
			t.Errorf("%s: the server has %d rows (%v), the report %+v", protocol, rows, err, w)
		}
	}
}

func TestAStallHidesNothing(t *testing.T) {
	t.Parallel()
	srv := pgtest.Shared(t)
	s := parse(t, `
duration = "1s"
warmup = "0s"
[[workloads]]
name = "stalled"
rate = 200
clients = 1
sql = "select pg_sleep(600)"
`, srv.URL("postgres", "postgres"))
	var arrivals int64
	for range s.Schedule(0, 0).Backlog() {
		arrivals++
	}

	r, err := Run(t.Context(), s, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if w := r.Find("t1", "stalled"); w.Unfinished != arrivals || w.Completed+w.Errors != 0 || w.Latency.P95 < 850 || w.Latency.Max > 1001 {
		t.Errorf("%d statements fell due; got %+v with %+v", arrivals, w, w.Latency)
	}
	conn := pgtest.Connect(t, srv.URL("postgres", "postgres"))
	pgtest.Eventually(t, "the stalled statement to be cancelled", func() bool {
		var left int
		return conn.QueryRow(t.Context(), "select count(*) from pg_stat_activity where application_name = 'stalled'").Scan(&left) == nil && left == 0
	})
}

func TestSharesNeedAViewOfTheServer(t *testing.T) {
	t.Parallel()
	srv := pgtest.Shared(t)
	pgtest.Role(t, srv, "one", "three")
	r := mustRun(t, `
duration = "1500ms"
warmup = "1s"
workloads = [
  { name = "narrow", user = "one", sql = "select pg_sleep(600)" },
  { name = "wide", user = "three", clients = 3, sql = "select pg_sleep(600)" },
]`, srv.URL("postgres", "postgres"), srv.URL("one", "postgres"))
	if share := r.Find("t1", "wide").Share; share == nil || *share < 70 || *share > 80 {
		t.Errorf("three clients of four: %+v", r.Targets[0])
	}
	if r.Find("t2", "wide").Share != nil || !strings.Contains(r.Targets[1].ShareNote, "pg_read_all_stats") {
		t.Errorf("without the right to look: %+v", r.Targets[1])
	}
}

func TestClientsRecoverFromErrors(t *testing.T) {
	t.Parallel()
	r := mustRun(t, `
duration = "3s"
warmup = "0s"
workloads = [
  { name = "aborted", sql = "begin; select 1/0; commit" },
  { name = "ended", sql = "select pg_terminate_backend(pg_backend_pid())" },
  { name = "unended", sql = "begin; select 1" },
  { name = "placed", statements = [{ sql = "select 1;\n\nselec 2" }] },
]`, pgtest.Shared(t).URL("postgres", "postgres"))
	for name, want := range map[string]string{
		"aborted": "22012", "ended": "57P01", "unended": "sql: the script ended inside a transaction", "placed": "statements[1], line 3: syntax error",
	} {
		if e := r.Find("t1", name).ErrorMessages; len(e) == 0 || e[0].Count < 2 || !strings.Contains(e[0].Message, want) {
			t.Errorf("%s: %+v, want %s repeated", name, e, want)
		}
	}
	if r.Passed {
		t.Error("workloads that only failed passed")
	}
}

// onLine calls itself for each line of progress.
type onLine func(string)

func (f onLine) Write(line []byte) (int, error) {
	f(string(line))
	return len(line), nil
}

func TestTargetsAlternateAndAnInterruptKeepsTheEndedTurns(t *testing.T) {
	t.Parallel()
	url := pgtest.Shared(t).URL("postgres", "postgres")
	s := parse(t, "duration = '100ms'\nrounds = 9\nworkloads = [{ name = 'a', rate = 10, clients = 1, sql = 'select' }]", url, url)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var order string
	r, err := Run(ctx, s, onLine(func(line string) {
		if order += strings.Fields(line)[4]; order == "t1,t2,t1," {
			interrupt()
		}
	}))
	if !errors.Is(err, context.Canceled) || order != "t1,t2,t1," {
		t.Fatalf("ran %s: %v", order, err)
	}
	if r.Passed || r.Stopped != "interrupted" || len(r.Targets) != 2 || r.Targets[0].Rounds != 1 || r.Targets[1].Rounds != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestABadTargetFailsBeforeAnyRound(t *testing.T) {
	t.Parallel()
	srv := pgtest.Shared(t)
	s := parse(t, "workloads = [{ name = 'a', sql = 'select' }]", srv.URL("postgres", "postgres"), srv.URL("postgres", "missing"))
	_, err := Run(t.Context(), s, onLine(func(line string) { t.Errorf("began: %s", line) }))
	if err == nil || !strings.Contains(err.Error(), "target t2: workload a") || strings.Contains(err.Error(), srv.Password()) {
		t.Errorf("got %v", err)
	}
}

func TestAWorkloadsOwnPasswordComesFirst(t *testing.T) {
	passfile := filepath.Join(t.TempDir(), "pgpass")
	if err := os.WriteFile(passfile, []byte("*:*:*:bi:own\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PGPASSFILE", passfile)
	for _, c := range [][3]string{{"", "", "common"}, {"", "bi", "own"}, {"", "etl", "common"}, {"env", "bi", "own"}, {"env", "etl", "env"}} {
		t.Setenv("PGPASSWORD", c[0])
		user, want := c[1], c[2]
		cfg, err := pgconn.ParseConfig(workloadURL(scenario.Target{URL: "postgres://admin:common@localhost"}, &scenario.Workload{User: user}))
		if err != nil || cfg.Password != want {
			t.Errorf("user %q: %v, want the password %q", user, err, want)
		}
	}
}

func TestAWorkloadKeepsTheRestOfTheURL(t *testing.T) {
	for _, url := range []string{
		"postgres://u@localhost/db?password=a+b;c&options=-c%20TimeZone%3DEtc/GMT+1",
		"postgres://u:a%2Fb@localhost:1,127.0.0.1:2/db",
		"postgres://u@%2Ftmp/db",
		"postgres:///db?host=/tmp&user=u",
	} {
		target := scenario.Target{URL: url}
		if err := target.Check(); err != nil {
			t.Errorf("%s: %v", url, err)
			continue
		}
		want, wantErr := pgconn.ParseConfig(url)
		got, err := pgconn.ParseConfig(workloadURL(target, &scenario.Workload{User: "a b+c", Database: "d/e+f", Application: "g+h &i"}))
		if err := errors.Join(wantErr, err); err != nil {
			t.Fatal(err)
		}
		if got.User != "a b+c" || got.Database != "d/e+f" || got.RuntimeParams["application_name"] != "g+h &i" ||
			got.Host != want.Host || got.Password != want.Password || got.RuntimeParams["options"] != want.RuntimeParams["options"] {
			t.Errorf("%s became %+v", url, got)
		}
	}
}

func TestLoadsAreAWorkload(t *testing.T) {
	t.Parallel()
	srv := pgtest.Shared(t)
	db := pgtest.Database(t, srv)
	if err := srv.Exec(t.Context(), db, "create table sales (n int)"); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	plan := filepath.Join(dir, "plan.toml")
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "sales.csv"), []byte("n\n1\n2\n"), 0o644),
		os.WriteFile(plan, []byte(`name = "sales"
target = "postgres://127.0.0.1:1/production"
facts = [{ table = "sales", files = "sales.csv", mode = "replace" }]`), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	s := parse(t, fmt.Sprintf("duration = '10m'\nwarmup = '0s'\nworkloads = [{ name = 'loads', load = %q }]", plan), srv.URL("postgres", db))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan error, 1)
	go func() {
		_, err := Run(ctx, s, io.Discard)
		ended <- err
	}()

	conn := pgtest.Connect(t, srv.URL("postgres", db))
	writers := map[string]bool{}
	pgtest.Eventually(t, "two loads into the scenario's target", func() bool {
		var writer string
		if conn.QueryRow(ctx, "select min(xmin::text) from sales having sum(n) = 3").Scan(&writer) == nil {
			writers[writer] = true
		}
		return len(writers) == 2
	})
	interrupt()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	var realRuns, leftovers int
	err = conn.QueryRow(t.Context(), "select (select count(*) from pglanes.runs where plan = 'sales'), (select count(*) from pglanes.tables)").Scan(&realRuns, &leftovers)
	if err != nil || realRuns+leftovers > 0 {
		t.Errorf("%d runs under the plan's own name, and %d tables left: %v", realRuns, leftovers, err)
	}
}

func TestALoadWorkloadSetsOffNoAlert(t *testing.T) {
	t.Parallel()
	srv := pgtest.Shared(t)
	url := srv.URL("postgres", pgtest.Database(t, srv))
	plan := filepath.Join(t.TempDir(), "plan.toml")
	err := os.WriteFile(plan, []byte(`name = "p"
steps = [{ name = "fail", sql = "select 1/0" }]
on_error = [{ sql = "create table alerted ()" }]`), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	if err := Load(t.Context(), plan, url); err == nil || !strings.Contains(err.Error(), "division by zero") {
		t.Errorf("got %v", err)
	}
	var alerted bool
	if err := pgtest.Connect(t, url).QueryRow(t.Context(), "select to_regclass('alerted') is not null").Scan(&alerted); err != nil || alerted {
		t.Errorf("on_error ran: %v", err)
	}
}

func TestATargetLostInItsLastTurnFailsTheTest(t *testing.T) {
	t.Parallel()
	srv := pgtest.Shared(t)
	pgtest.Role(t, srv, "doomed")
	if err := srv.Exec(t.Context(), "postgres", "alter role doomed superuser login"); err != nil {
		t.Fatal(err)
	}
	s := parse(t, `duration = "3s"
warmup = "0s"
workloads = [{ name = "a", sql = "alter role doomed nologin; select pg_terminate_backend(pg_backend_pid())" }]
thresholds = [{ max_errors = 1000000 }]`, srv.URL("doomed", "postgres"))
	if r, err := Run(t.Context(), s, io.Discard); err == nil || r == nil || r.Passed || !strings.Contains(r.Stopped, "not permitted to log in") {
		t.Errorf("got %v, %+v", err, r)
	}
}
