package loader_test

import (
	"strings"
	"testing"

	"pglanes/loader"
	"pglanes/loadtest/throwaway/pgtest"
)

func TestOnlyAPoolInSessionModeWillDo(t *testing.T) {
	w := star(t, "replace")
	runThrough := func(settings string) error {
		pooler := pgtest.PgBouncer{Program: "pgbouncer", Settings: "auth_type = scram-sha-256\n" + settings, Users: []string{"etl"}}.Start(t, w.server)
		p := w.loadPlan()
		p.Target = w.server.URLAt(pooler.Addr, "etl", w.database)
		if strings.Contains(settings, "round_robin") {
			// Only overlapping transactions give the pool two backends to pass round.
			a, b := pgtest.Connect(t, p.Target), pgtest.Connect(t, p.Target)
			w.execOn(a, "begin")
			w.execOn(b, "begin; commit")
			w.execOn(a, "commit")
		}
		_, err := loader.Run(t.Context(), p, loader.Options{})
		return err
	}
	for _, settings := range []string{
		"pool_mode = transaction",
		"pool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 2",
		"pool_mode = statement\ndefault_pool_size = 1",
	} {
		w.errorHas(runThrough(settings), "a pooler at this address shares server connections")
		w.expect("select count(*) from pg_locks l join pg_database d on d.oid = l.database where locktype = 'advisory' and datname = current_database()", "0")
	}
	w.must(runThrough("pool_mode = session"))
}
