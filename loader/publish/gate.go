package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"pglanes/loader/db"
)

const (
	defaultLockWait = 300 * time.Millisecond
	pollEvery       = 50 * time.Millisecond
)

// Gate says how long locks are waited for.
type Gate struct {
	// Server gives the connections for barriers.
	Server db.Server
	// LockWait is how long an attempt may hold readers up while it waits; 0 for the default.
	LockWait time.Duration
	// Timeout bounds all attempts together.
	Timeout         time.Duration
	DeadlockTimeout time.Duration
	Note            func(format string, args ...any)
}

// lockWait is by default under deadlock_timeout, so that a reader that
// deadlocks with an attempt is never the one that the server ends.
func (g Gate) lockWait() time.Duration {
	if g.LockWait > 0 {
		return g.LockWait
	}
	return min(defaultLockWait, g.DeadlockTimeout/2)
}

// lock is a table to be locked, with its partitions unless only is set.
type lock struct {
	name db.Name
	only bool
}

type locks []lock

func (l *locks) add(name db.Name, only bool) {
	if !slices.Contains(*l, lock{name, only}) {
		*l = append(*l, lock{name, only})
	}
}

func (l locks) sql(mode string) []string {
	if len(l) == 0 {
		return nil
	}
	names := make([]string, len(l))
	for i, each := range l {
		if names[i] = each.name.SQL(); each.only {
			names[i] = "ONLY " + names[i]
		}
	}
	return []string{"LOCK " + strings.Join(names, ", ") + " IN " + mode + " MODE"}
}

// window is work that needs locks.
type window struct {
	// hold is locked against writers, and then the checks run.
	hold   locks
	checks []string
	// entries, the tables that queries name, and parts are locked against readers, and then the work runs.
	entries, parts locks
	// detach has the first half of each exchange. The server reads the bounds of all partitions
	// for each one that comes or goes, so it is quickest if all go before any comes.
	detach, work []string
}

func setTimeout(setting string, d time.Duration) string {
	return fmt.Sprintf("SET LOCAL %s = %d", setting, max(d.Milliseconds(), 1))
}

func (g Gate) script(w *window, beforeLock ...string) []string {
	exclusive := slices.Concat(w.entries, w.parts)
	// The weak locks wait past deadlock_timeout, which is what makes autovacuum yield.
	script := slices.Concat(
		[]string{"SAVEPOINT attempt", setTimeout("lock_timeout", g.DeadlockTimeout+time.Second)},
		exclusive.sql("SHARE UPDATE EXCLUSIVE"), w.hold.sql("SHARE ROW EXCLUSIVE"), w.checks, beforeLock)
	if len(exclusive) > 0 {
		// lock_timeout would count for each table anew.
		script = slices.Concat(script, []string{"SET LOCAL lock_timeout = 0", setTimeout("statement_timeout", g.lockWait())},
			exclusive.sql("ACCESS EXCLUSIVE"), []string{"SET LOCAL statement_timeout = 0"})
	}
	// The work itself locks the dimensions that the role may not LOCK.
	return slices.Concat(script, []string{setTimeout("lock_timeout", g.lockWait())}, w.detach, w.work)
}

// pass runs a window in the connection's open transaction.
func (g Gate) pass(ctx context.Context, conn *pgx.Conn, w *window) error {
	start, noted := time.Now(), false
	for attempt := 0; ; attempt++ {
		var err error
		if attempt > 0 && len(w.entries) > 1 {
			err = g.behindBarriers(ctx, conn, w)
		} else {
			err = db.Exec(ctx, conn, g.script(w)...)
		}
		if ctx.Err() != nil || db.FromProxy(err) || conn.PgConn().TxStatus() != 'E' || !db.Is(err, db.LockNotAvailable, db.Deadlock, db.Cancelled) {
			return err
		}
		if err := db.Exec(ctx, conn, "ROLLBACK TO attempt", "RELEASE attempt"); err != nil {
			return err
		}
		// Another attempt would only hold up new readers for as long as those that defeated this one remain.
		blockers, err := w.holders(ctx, conn, nil)
		for remaining := blockers; err == nil; {
			if time.Since(start) >= g.Timeout {
				return &BlockedError{g.Timeout, describe(slices.Concat(remaining, blockers))}
			}
			if !noted && len(remaining) > 0 && time.Since(start) > 2*time.Second {
				noted = true
				g.Note("waiting for %s", describe(remaining))
			}
			if err = db.Sleep(ctx, min(pollEvery+time.Since(start)/20, time.Second)); err != nil || len(remaining) == 0 {
				break
			}
			remaining, err = w.holders(ctx, conn, remaining)
		}
		if err != nil {
			return err
		}
	}
}

// BlockedError means that others held a table for longer than the time limit.
type BlockedError struct {
	Waited   time.Duration
	Blockers string
}

func (e *BlockedError) Error() string {
	return fmt.Sprintf("gave up after %s (publish_timeout) of waiting for %s", e.Waited, e.Blockers)
}

type holder struct{ Transaction, Description string }

// holders lists the transactions whose locks are in the window's way, the oldest first; with among, only those.
func (w *window) holders(ctx context.Context, conn *pgx.Conn, among []holder) ([]holder, error) {
	names := func(l locks) (names []string) {
		for _, each := range l {
			names = append(names, each.name.SQL())
		}
		return names
	}
	if err := db.Exec(ctx, conn, "SELECT pg_stat_clear_snapshot()"); err != nil {
		return nil, err
	}
	all, err := db.Values[holder](ctx, conn, `SELECT json_build_object('Transaction', virtualtransaction, 'Description',
			concat(coalesce('process ' || pid, 'a prepared transaction'),
				' (' || nullif(concat_ws(', ', 'user ' || usename, nullif(application_name, ''), state,
					'open for ' || date_trunc('second', clock_timestamp() - xact_start)), '') || ')',
				', which holds ', min(relation)::regclass))
		FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
		WHERE granted AND pid IS DISTINCT FROM pg_backend_pid() AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND backend_type IS DISTINCT FROM 'parallel worker' AND (mode <> 'ShareUpdateExclusiveLock' OR usesysid IS NOT NULL)
		AND (relation IN (SELECT to_regclass(unnest($1::text[])))
			OR relation IN (SELECT to_regclass(unnest($2::text[]))) AND mode NOT IN ('AccessShareLock', 'RowShareLock'))
		AND mode <> 'SIReadLock'
		GROUP BY virtualtransaction, pid, usename, application_name, state, xact_start ORDER BY xact_start`,
		names(slices.Concat(w.entries, w.parts)), names(w.hold))
	return slices.DeleteFunc(all, func(h holder) bool {
		return among != nil && !slices.ContainsFunc(among, func(a holder) bool { return a.Transaction == h.Transaction })
	}), err
}

func describe(holders []holder) string {
	if len(holders) == 0 {
		return "a run of short transactions or an autovacuum"
	}
	return holders[0].Description
}
