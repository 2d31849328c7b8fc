package proxy_test

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"pglanes/loadtest/throwaway/pgtest"
	"pglanes/rm"
)

// brittleListener stands for a bug: reading a certain word from one of its clients panics, as does writing another.
type brittleListener struct{ net.Listener }

func (l brittleListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return brittleConn{conn}, err
}

type brittleConn struct{ net.Conn }

func (c brittleConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if bytes.Contains(p[:n], []byte("shatter")) {
		panic("shattered")
	}
	return n, err
}

func (c brittleConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("SPLINTER")) {
		panic("shattered")
	}
	return c.Conn.Write(p)
}

func TestAPanicEndsOnlyItsOwnSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, oneSlot)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() { r.ServeListener(t.Context(), brittleListener{l}) })
	t.Cleanup(func() { l.Close(); serving.Wait() })
	url := r.server.URLAt(l.Addr().String(), "ann", r.db)
	bystander := r.connect("bob")
	mustExec(t, r.direct, "create table t (n int)")

	if _, err := pgx.Connect(t.Context(), url+"?application_name=shatter"); err == nil {
		t.Error("a login went on after a panic")
	}
	victim := pgtest.Connect(t, url)
	mustExec(t, victim, "begin", "insert into t values (1)")
	if err := simpleQuery(victim, "select 'shatter'"); err == nil || !strings.Contains(err.Error(), "internal error (SQLSTATE XX000)") {
		t.Errorf("the session's last statement got %v", err)
	}
	victim = pgtest.Connect(t, url)
	mustExec(t, victim, "begin", "insert into t values (2)")
	if simpleQuery(victim, "do $$ begin raise notice '%', upper('splinter'); perform pg_sleep(3600); end $$") == nil {
		t.Error("a statement went on after a panic")
	}
	r.until(rm.Other, "their sessions have gone", func(g rm.GroupStatus) bool { return g.Sessions == 1 && g.Running == 0 })
	wantValue(t, r.direct, "select count(*) from pg_stat_activity where datname = current_database() and usename = 'ann'", 0)
	if rows := value[int](t, bystander, "select count(*) from t"); rows != 0 {
		t.Errorf("%d rows of their transactions stand", rows)
	}
	if logged := strings.Count(r.Log(), "panic=shattered"); logged != 3 {
		t.Errorf("the log has %d of the three panics", logged)
	}
}
