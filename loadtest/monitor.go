package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pglanes/loadtest/scenario"
)

// sampleEvery is the mean time between looks at the server.
const sampleEvery = 100 * time.Millisecond

// activitySQL lists the processes at work, and those whose state the login may not see.
// It reads the function beneath pg_stat_activity, because the view's joins cost as much again.
const activitySQL = `select coalesce(leader_pid, pid), pg_get_userbyid(usesysid), application_name, backend_start is null
from pg_stat_get_activity(null)
where datid is not null and pid <> pg_backend_pid()
  and (backend_start is null or state = 'active' and coalesce(wait_event_type, '') not in ('Lock', 'Client'))`

// monitor measures each workload's share from the server's own account of who is at work,
// so that the figure means the same for every kind of target.
type monitor struct {
	round  *round
	url    string
	conn   *pgconn.PgConn
	byPID  map[string]int // workload by backend
	logins []login        // by workload
}

// login finds the workload of a backend whose PID is not known: a pooler's, or the loader's.
type login struct{ user, application string }

func newMonitor(ctx context.Context, r *round) *monitor {
	m := &monitor{round: r, byPID: map[string]int{}}
	for i, w := range r.s.Workloads {
		var user string
		if cfg, err := pgconn.ParseConfig(workloadURL(r.target, w)); err == nil {
			user = cfg.User
		}
		m.logins = append(m.logins, login{user, w.Application})
		for _, c := range r.clients[i] {
			if c, ok := c.(*sqlClient); ok {
				m.byPID[strconv.FormatUint(uint64(c.conn.PID()), 10)] = i
			}
		}
	}
	m.url = workloadURL(scenario.Target{URL: cmp.Or(r.target.Monitor, r.target.URL)}, &scenario.Workload{Application: "pglanes loadtest"})
	var err error
	if m.conn, err = connect(ctx, m.url); err != nil {
		m.giveUp(err)
	}
	return m
}

func (m *monitor) giveUp(err error) {
	m.round.recorder.NoShares(describe(err))
}

func (m *monitor) close() {
	if m.conn != nil {
		disconnect(m.conn)
	}
}

func (m *monitor) run(ctx context.Context) {
	if m.conn == nil {
		return
	}
	// Uneven gaps keep the samples from falling in step with statements of a fixed length.
	last := m.round.s.Warmup
	for sleep(ctx, last+sampleEvery/2+rand.N(sampleEvery)-m.round.now()) {
		now := m.round.now()
		if m.conn.IsClosed() {
			// The server may be restarting, and nothing is at work on it meanwhile.
			if conn, err := connect(ctx, m.url); err == nil {
				m.conn = conn
			}
		} else if err := m.sample(ctx, now-last); err != nil && ctx.Err() == nil && !m.conn.IsClosed() {
			m.giveUp(err)
			return
		}
		last = now
	}
}

// sample counts each process now at work as busy for the time since the last sample.
func (m *monitor) sample(ctx context.Context, covers time.Duration) error {
	results, err := m.conn.Exec(ctx, activitySQL).ReadAll()
	if err != nil {
		return err
	}
	if len(results) != 1 {
		return errors.New("the target did not answer a query")
	}
	for _, row := range results[0].Rows {
		who := login{string(row[1]), string(row[2])}
		i, ok := m.byPID[string(row[0])]
		if !ok {
			i = slices.Index(m.logins, who)
		}
		switch {
		case i < 0:
		case string(row[3]) == "t":
			return fmt.Errorf("the sessions of %s are hidden; set the target's monitor to a login with pg_read_all_stats", who.user)
		case !ok && slices.Contains(m.logins[i+1:], who):
			return fmt.Errorf("two workloads have the user %s and the application name %q; give each its own", who.user, who.application)
		default:
			m.round.recorder.Workload(i).Busy(covers.Seconds())
		}
	}
	return nil
}
