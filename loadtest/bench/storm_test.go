package bench

import (
	"flag"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"pglanes/loadtest/sandbox"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/script"
	"pglanes/loadtest/star"
	"pglanes/loadtest/throwaway/pgtest"
)

var stormTargets = flag.String("targets", "direct,pgbouncer,pglanes,serial,pgbouncer-shared,pglanes-shared",
	"the storm's set-ups: direct, pgbouncer, pglanes, serial (max_dop = 1) or cpu (CPU shares), each perhaps with -shared")

const stormScenario = "../../examples/scenarios/storm.toml"

// stormConfig leaves slots at its default, the number of cores. %s is added to every group.
const stormConfig = `
[groups.reports]
%s
[groups.etl]
%[1]s
[groups.adhoc]
%[1]s
[[rules]]
user = "bi"
group = "reports"
[[rules]]
user = "etl"
group = "etl"
[[rules]]
user = "analyst"
group = "adhoc"
[plans.day]
levels = [{ reports = 90 }, { etl = 60, adhoc = 40 }]
`

// storm is the storm scenario and its loaded server.
type storm struct {
	*sandbox.Sandbox
	b     *testing.B
	s     *scenario.Scenario
	admin *pgx.Conn
}

func newStorm(b *testing.B) *storm {
	s := must(scenario.Load(stormScenario, scenario.Options{}))(b)
	box := must(sandbox.Start(b.Context(), s, io.Discard))(b)
	b.Cleanup(func() { box.Close() })
	if err := box.Prepare(b.Context(), s); err != nil {
		b.Fatal(err)
	}
	// The ad-hoc clients take the target's user, so that a target can put them on the dashboards' account.
	s.Workloads[1].User, s.Rounds, s.Thresholds = "", *rounds, nil
	return &storm{box, b, s, pgtest.Connect(b, box.URL("postgres", sandbox.Database))}
}

func (st *storm) target(name, adhocUser, addr string) scenario.Target {
	t := st.Target(name, addr)
	t.URL = st.URLAt(addr, adhocUser, sandbox.Database)
	return t
}

func (st *storm) proxy(everyGroup, more string) string {
	return startProxy(st.b, st.Server, "day", fmt.Sprintf(stormConfig, everyGroup)+more).Addr
}

// pgbouncer is PgBouncer at its best: transaction mode, one connection for each heavy account, and no parallel query.
func (st *storm) pgbouncer(adhocUser string) string {
	return startPgBouncer(st.b, st.Server, "connect_query='set max_parallel_workers_per_gather = 0'", `auth_type = scram-sha-256
pool_mode = transaction
[users]
etl = max_user_connections=1
`+adhocUser+" = max_user_connections=1", "bi", "analyst", "etl").Addr
}

// scansSoFar counts the heavy work done, in whole scans of the fact table. Counting finished
// statements would miss the parts that a turn's end cuts off, which differ by target.
// A backend's counts are sure to be published only when it ends.
func (st *storm) scansSoFar() (scans float64) {
	pgtest.Eventually(st.b, "the workloads' backends to end", func() bool {
		var left int
		err := st.admin.QueryRow(st.b.Context(), `select count(pg_terminate_backend(pid)) from pg_stat_activity
			where usename in ('bi', 'analyst', 'etl')`).Scan(&left)
		return err == nil && left == 0
	})
	err := st.admin.QueryRow(st.b.Context(), `select sum(seq_tup_read)::float8 / $1 from pg_stat_user_tables
		where relid in (select relid from pg_partition_tree('fact_sales'))`, star.Sales(st.s.Scale)).Scan(&scans)
	return must(scans, err)(st.b)
}

// atEachTurn is a progress writer that is called as each turn begins.
type atEachTurn func()

func (f atEachTurn) Write(line []byte) (int, error) {
	f()
	return len(line), nil
}

// endScansSQL stops all scans when a turn has had its time, and bars new ones until the transaction ends.
// Otherwise a pooler would gain by the statements that it starts from its queue after the turn's end.
const endScansSQL = `begin; do $$
declare began timestamptz;
begin
	while began is null loop
		perform pg_sleep(0.01), pg_stat_clear_snapshot();
		select min(query_start) into began from pg_stat_activity where usename <> user and query like '%%dim_store%%';
	end loop;
	perform pg_sleep_until(began + interval '%d milliseconds'), pg_stat_clear_snapshot();
	perform pg_terminate_backend(pid) from pg_stat_activity where usename in ('bi', 'analyst', 'etl');
	lock table dim_store;
end $$`

func (st *storm) measure(targets ...scenario.Target) {
	referee := pgtest.Connect(st.b, st.URL("postgres", sandbox.Database)).PgConn()
	var marks []float64
	var ended *pgconn.MultiResultReader
	mark := func() {
		marks = append(marks, st.scansSoFar())
		if ended != nil {
			must(ended.ReadAll())(st.b)
			must(referee.Exec(st.b.Context(), "rollback").ReadAll())(st.b)
		}
	}
	r := run(st.b, st.s, atEachTurn(func() {
		mark()
		ended = referee.Exec(st.b.Context(), fmt.Sprintf(endScansSQL, (st.s.Warmup+st.s.Duration).Milliseconds()))
	}), targets...)
	mark()

	scans := make([]float64, len(targets))
	for i := range len(marks) - 1 {
		scans[i%len(targets)] += marks[i+1] - marks[i]
	}
	seconds := float64(st.s.Rounds) * (st.s.Warmup + st.s.Duration).Seconds()
	st.b.ReportMetric(0, "ns/op")
	for i, t := range targets {
		st.b.ReportMetric(r.Find(t.Name, "dashboards").Latency.P95, t.Name+"-p95-ms")
		st.b.ReportMetric(scans[i]/seconds, t.Name+"-scans/s")
	}
}

// BenchmarkStorm runs the storm on each of the set-ups that -targets names, in turn.
// With the suffix -shared, the ad-hoc clients use the dashboards' account.
func BenchmarkStorm(b *testing.B) {
	st := newStorm(b)
	// A server's CPU can have one governor, so both kinds of account go through the same proxy.
	withCPU := sync.OnceValue(func() string { return st.proxy("", "[cpu]\nenforce = true") })
	var targets []scenario.Target
	for name := range strings.SplitSeq(*stormTargets, ",") {
		front, shared := strings.CutSuffix(name, "-shared")
		user := "analyst"
		if shared {
			user = "bi"
		}
		var addr string
		switch front {
		case "direct":
			addr = st.Addr()
		case "pgbouncer":
			addr = st.pgbouncer(user)
		case "pglanes":
			addr = st.proxy("", "")
		case "serial":
			addr = st.proxy("max_dop = 1", "")
		case "cpu":
			addr = withCPU()
		default:
			b.Fatalf("-targets: there is no set-up %q", name)
		}
		targets = append(targets, st.target(name, user, addr))
	}
	st.measure(targets...)
}

// BenchmarkDashboardsAlone is the storm's dashboards on an idle server.
func BenchmarkDashboardsAlone(b *testing.B) {
	st := newStorm(b)
	st.s.Workloads = st.s.Workloads[:1]
	r := run(b, st.s, io.Discard, st.target("direct", "bi", st.Addr()))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(r.Find("direct", "dashboards").Latency.P95, "p95-ms")
}

// firstStatement captures the SQL that a script would send.
type firstStatement struct{ sql string }

func (f *firstStatement) Run(st *script.Statement, c *script.Client) error {
	f.sql = c.Inline(st)
	return nil
}

func (*firstStatement) Sleep(time.Duration) error { return nil }

// BenchmarkHeavyAlone times the storm's scan on an idle server.
func BenchmarkHeavyAlone(b *testing.B) {
	st := newStorm(b)
	var scan firstStatement
	if err := script.NewClient(0, st.s.Random(0, 0, 0)).Run(st.s.Workloads[1].Statements[0].Script, &scan); err != nil {
		b.Fatal(err)
	}
	for name, addr := range map[string]string{"pglanes": st.proxy("", ""), "pgbouncer": st.pgbouncer("analyst")} {
		b.Run(name, func(b *testing.B) {
			conns := []*pgx.Conn{pgtest.Connect(b, st.URLAt(addr, "analyst", sandbox.Database)), pgtest.Connect(b, st.URL("analyst", sandbox.Database))}
			compare(b, 3**rounds, "ms", name, "direct", func(i int) float64 {
				began := time.Now()
				must(conns[i].Exec(b.Context(), scan.sql))(b)
				return time.Since(began).Seconds() * 1000
			})
		})
	}
}
