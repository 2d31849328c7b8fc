package replica_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"pglanes/loadtest/throwaway"
	"pglanes/loadtest/throwaway/pgtest"
	"pglanes/proxy/proxytest"
	"pglanes/proxy/replica"
)

// forever is long by its look, and runs until it is cancelled.
const forever = "do $$ begin perform pg_sleep(3600); end $$"

// site is a primary, which is server 0, and two streaming standbys.
type site []*throwaway.Server

// rig is a proxy in front of a site. A session's application_name is its group.
type rig struct {
	*proxytest.Proxy
	site
	t *testing.T
}

func (s site) start(t *testing.T, tables ...string) *rig {
	r := &rig{Proxy: proxytest.Start(t, s[0], siteFile(tables...)), site: s, t: t}
	r.until(0, replica.Primary)
	return r
}

func siteFile(tables ...string) string {
	return `
rules = [{ application = "turns", group = "turns" }, { application = "metric", group = "metric" }, { application = "free", group = "free" }]
groups.turns = { run_on = "replicas", dispatch = "round-robin" }
groups.metric = { run_on = "replicas", dispatch = "metric", max_load = "50%", max_lag = "300ms" }
groups.free = { run_on = "replicas" }
` + strings.Join(tables, "\n")
}

func (s site) server(hosts ...int) string {
	var addresses []string
	for _, i := range hosts {
		addresses = append(addresses, s[i].Addr())
	}
	return fmt.Sprintf("[server]\nurl = %q\nslots = 5\nshort_time = '1ns'", s[0].URLAt(strings.Join(addresses, ","), "watcher", "postgres"))
}

func (s site) replica(i int, keys string) string {
	return fmt.Sprintf("[[replicas]]\nurl = %q\nslots = 3\n%s", s[i].URL("watcher", "postgres"), keys)
}

func (r *rig) url(group string) string {
	return r.URL("postgres", "postgres") + "?application_name=" + group
}

// serverOf takes no slot, so it works on a full server too.
func (r *rig) serverOf(conn *pgx.Conn) (int, error) {
	var port string
	err := conn.QueryRow(context.Background(), "show port", pgx.QueryExecModeSimpleProtocol).Scan(&port)
	return slices.IndexFunc(r.site, func(s *throwaway.Server) bool { return fmt.Sprint(s.Port()) == port }), err
}

func (r *rig) connect(group string) (*pgx.Conn, int) {
	r.t.Helper()
	conn := pgtest.Connect(r.t, r.url(group))
	i, err := r.serverOf(conn)
	must(r.t, err)
	return conn, i
}

// place returns where four sessions in a row go.
func (r *rig) place(group string) (servers string) {
	before := r.Group(group).Sessions
	for range 4 {
		conn, i := r.connect(group)
		servers += fmt.Sprint(i)
		must(r.t, conn.Close(r.t.Context()))
		pgtest.Eventually(r.t, "the session has ended", func() bool { return r.Group(group).Sessions <= before })
	}
	return servers
}

func (r *rig) wantPlaces(group string, anyOf ...string) {
	r.t.Helper()
	if got := r.place(group); !slices.Contains(anyOf, got) {
		r.t.Errorf("sessions of %s went to the servers %s, want %v", group, got, anyOf)
	}
}

// untilPlaces is wantPlaces for a change that the proxy must first notice.
func (r *rig) untilPlaces(group string, anyOf ...string) {
	r.t.Helper()
	pgtest.Eventually(r.t, fmt.Sprintf("sessions of %s go to %v", group, anyOf), func() bool { return slices.Contains(anyOf, r.place(group)) })
}

func (r *rig) state(i int) replica.State {
	for _, s := range r.Servers() {
		if s.Address == r.site[i].Addr() {
			return replica.State(s.State)
		}
	}
	return ""
}

func (r *rig) until(i int, state replica.State) {
	r.t.Helper()
	pgtest.Eventually(r.t, fmt.Sprintf("server %d is %q", i, state), func() bool { return r.state(i) == state })
}

// busy runs forever on a connection until the test ends.
func busy(t *testing.T, conn *pgx.Conn) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = conn.Exec(context.Background(), forever) // it ends by a cancel
	}()
	t.Cleanup(func() {
		pgtest.Eventually(t, "the statement is cancelled", func() bool {
			select {
			case <-done:
				return true
			default:
				_ = conn.PgConn().CancelRequest(context.Background()) // it is tried again
				return false
			}
		})
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s site) exec(t *testing.T, i int, sql string) {
	t.Helper()
	must(t, s[i].Exec(context.Background(), "postgres", sql))
}

// TestSite shares three servers among its parts. The last one leaves them in disarray.
func TestSite(t *testing.T) {
	s := site{pgtest.New(t, throwaway.Options{Trust: true})}
	s.exec(t, 0, "create table t (n int); create role watcher login in role pg_read_all_stats, pg_signal_backend")
	for range 2 {
		standby, err := s[0].StartStandby(t.Context())
		must(t, err)
		t.Cleanup(func() { must(t, standby.Close()) })
		s = append(s, standby)
	}
	t.Run("dispatch", s.testDispatch)
	t.Run("lag", s.testLag)
	t.Run("open transaction", s.testOpenTransaction)
	t.Run("reload", s.testReload)
	t.Run("no primary", s.testNoPrimary)
	t.Run("kill", s.testKill)
	t.Run("failover", s.testFailover)
}

func (s site) testDispatch(t *testing.T) {
	r := s.start(t, s.server(0), s.replica(1, ""), s.replica(2, ""))
	r.wantPlaces("other", "0000")
	r.wantPlaces("turns", "1212")
	r.wantPlaces("metric", "1212")

	// Work that does not pass through the proxy counts as load too.
	busy(t, pgtest.Connect(t, s[1].URL("postgres", "postgres")))
	busy(t, pgtest.Connect(t, s[1].URL("postgres", "postgres")))
	r.untilPlaces("metric", "2222")
	r.wantPlaces("free", "2222")
	r.wantPlaces("turns", "1212")
	busy(t, pgtest.Connect(t, s[1].URL("postgres", "postgres")))
	r.untilPlaces("turns", "2222")

	// A replica has slots of its own, and the primary's stay free.
	var conns []*pgx.Conn
	for range 4 {
		conn, _ := r.connect("turns")
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		busy(t, conn)
	}
	pgtest.Eventually(t, "three run and one waits", func() bool { return r.Group("turns").Slots == 3 && r.Group("turns").Waiting == 1 })
	onPrimary, _ := r.connect("other")
	_, err := onPrimary.Exec(t.Context(), "insert into t values (1)")
	must(t, err)
	r.wantPlaces("free", "1111")
}

func (s site) testLag(t *testing.T) {
	r := s.start(t, s.server(0), s.replica(1, "max_lag = '1h'"), s.replica(2, "max_lag = '300ms'"))
	fallBehind := func(i int) {
		s.exec(t, i, "select pg_wal_replay_pause()")
		s.exec(t, 0, "insert into t values (2)")
	}
	fallBehind(1)
	r.untilPlaces("metric", "2222")
	r.untilPlaces("turns", "1212", "2121")
	fallBehind(2)
	r.until(2, replica.Lagging)
	r.wantPlaces("turns", "1111")
	r.wantPlaces("metric", "0000")

	s.exec(t, 1, "select pg_wal_replay_resume()")
	s.exec(t, 2, "select pg_wal_replay_resume()")
	r.untilPlaces("metric", "1212", "2121")
}

// The primary flushes an open transaction's WAL in whole pages, so it ends with a part of a record, which no standby can replay.
func (s site) testOpenTransaction(t *testing.T) {
	r := s.start(t, s.server(0), s.replica(1, ""), s.replica(2, "max_lag = '1s'"))
	s.exec(t, 1, "select pg_wal_replay_pause()")
	defer s.exec(t, 1, "select pg_wal_replay_resume()")
	_, err := pgtest.Connect(t, s[0].URL("postgres", "postgres")).Exec(t.Context(), "begin; select pg_logical_emit_message(true, 'test', repeat('x', 100000))")
	must(t, err)
	pgtest.Eventually(t, "the paused replica is 2 s behind", func() bool { return r.Servers()[1].Lag > 2*time.Second })
	if other := r.Servers()[2]; !other.Serving {
		t.Errorf("a replica that has replayed all that it can: %+v", other)
	}
}

func (s site) testReload(t *testing.T) {
	r := s.start(t, s.server(0))
	reload := func(tables ...string) {
		r.Rewrite(siteFile(append([]string{s.server(0)}, tables...)...))
		r.Reload("test")
	}
	r.wantPlaces("turns", "0000")
	reload(s.replica(1, ""))
	old, i := r.connect("turns")
	if i != 1 {
		t.Fatalf("a session went to server %d, not to the replica that was added", i)
	}

	reload(s.replica(1, "drain = true"), strings.Replace(s.replica(2, ""), "/postgres\"", "/absent\"", 1))
	if !strings.Contains(r.Log(), "replicas[2].url") || r.state(1) != replica.InService {
		t.Errorf("a reload with a bad replica was not refused whole:\n%s", r.Log())
	}
	reload(s.replica(1, "drain = true"), s.replica(2, ""))
	r.wantPlaces("turns", "2222")

	reload(s.replica(2, ""))
	r.until(1, replica.Removed)
	_, err := old.Exec(t.Context(), "select count(*) from t")
	must(t, err)
	started := r.Group("turns").Started
	must(t, old.Close(t.Context()))
	r.until(1, "")
	if now := r.Group("turns").Started; started == 0 || now != started {
		t.Errorf("the count of statements went from %d to %d with the replica", started, now)
	}
	reload(s.replica(1, ""), s.replica(2, ""))
	r.wantPlaces("turns", "1212", "2121")
}

func (s site) testKill(t *testing.T) {
	r := s.start(t, s.server(0), s.replica(1, ""), s.replica(2, ""))
	var stop atomic.Bool
	var failed [3]atomic.Int32
	var clients sync.WaitGroup
	for _, group := range []string{"turns", "turns", "turns", "turns", "other"} {
		conn, i := r.connect(group)
		clients.Go(func() {
			for !stop.Load() {
				if _, err := conn.Exec(context.Background(), "select pg_sleep(0.01)"); err != nil {
					failed[i].Add(1)
					return
				}
			}
		})
	}
	defer clients.Wait()
	defer stop.Store(true)

	// These logins come before the proxy has looked at the replica again.
	must(t, s[1].Crash())
	r.wantPlaces("turns", "2222")
	pgtest.Eventually(t, "its two sessions fail", func() bool { return failed[1].Load() == 2 })
	r.until(1, replica.Down)
	if failed[0].Load()+failed[2].Load() > 0 {
		t.Error("sessions on the other servers failed")
	}

	must(t, s[2].Crash())
	r.wantPlaces("free", "0000")
	must(t, errors.Join(s[1].Restart(t.Context()), s[2].Restart(t.Context())))
	r.untilPlaces("turns", "1212", "2121")
}

// A load balancer must not be sent to a proxy that would refuse the login.
func (s site) testNoPrimary(t *testing.T) {
	for hosts, want := range map[[2]int]int{{1, 2}: http.StatusServiceUnavailable, {1, 0}: http.StatusOK} {
		p := proxytest.Start(t, s[0], siteFile("admin.http = '127.0.0.1:0'", s.server(hosts[:]...)))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("http://%s/healthz", p.HTTPAddr()), nil)
		must(t, err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		if must(t, response.Body.Close()); response.StatusCode != want {
			t.Errorf("with the hosts %v, /healthz says %d, want %d", hosts, response.StatusCode, want)
		}
	}
}

func (s site) testFailover(t *testing.T) {
	r := s.start(t, "admin.users = ['postgres']", s.server(1, 0), s.replica(1, ""), s.replica(2, ""))
	r.wantPlaces("other", "0000")
	must(t, s[0].Crash())
	_, err := pgx.Connect(t.Context(), r.url("other"))
	if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "57P03" {
		t.Errorf("with no primary, a login got %v", err)
	}
	r.wantPlaces("turns", "1212", "2121")
	r.until(0, replica.Down)
	_, err = pgtest.Connect(t, r.URL("postgres", "pglanes")).Exec(t.Context(), "show servers")
	must(t, err)

	must(t, s[1].Promote(t.Context()))
	conn, i := r.connect("other")
	if _, err := conn.Exec(t.Context(), "insert into t values (3)"); err != nil || i != 1 {
		t.Fatalf("a write after the promotion, on server %d: %v", i, err)
	}
	if slots := r.Servers()[0].Slots; slots != 5 {
		t.Errorf("the new primary has %d slots, not those of [server]", slots)
	}

	// The old primary comes back, and takes writes. Not even a new proxy is misled.
	must(t, s[0].Restart(t.Context()))
	r.until(0, replica.Detached)
	r.wantPlaces("other", "1111")
	r = &rig{Proxy: proxytest.Start(t, s[0], siteFile(s.server(0, 1))), site: s, t: t}
	r.wantPlaces("other", "1111")
}
