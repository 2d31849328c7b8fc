// Package db opens the loader's connections, and quotes what goes into its SQL.
package db

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"pglanes/config"
)

// Schema holds the loader's state, and its staged and kept tables.
const Schema = "pglanes"

// pinned are the settings that decide how values and SQL are spelled, and when a session ends: not
// for being idle, but within a minute of the loader's host dying, which frees its locks.
const pinned = `SET client_encoding = 'UTF8'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres';
SET extra_float_digits = 3; SET standard_conforming_strings = on; SET jit = off;
SET default_transaction_isolation = 'read committed';
SET idle_session_timeout = 0; SET idle_in_transaction_session_timeout = 0;
SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3`

// Server is a parsed URL.
type Server struct {
	config *pgxpool.Config
	vetted *atomic.Bool // each connection is known to have a backend of its own
}

// Parse reads a libpq URL. Its error never holds the URL, which may have a password.
func Parse(url string) (Server, error) {
	c, err := pgxpool.ParseConfig(url)
	if err != nil {
		_, err = config.ParseURL(url)
		return Server{}, cmp.Or(err, errors.New("has a setting that is not valid"))
	}
	conn := c.ConnConfig
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "pglanes load"
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = 30 * time.Second
	}
	conn.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	config.CancelOnServer(&conn.Config, 5*time.Second)
	return Server{c, new(atomic.Bool)}, nil
}

// Connect opens one connection.
func (s Server) Connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	if !s.vetted.Load() {
		err = s.refuseSharedBackend(ctx, conn)
	}
	if err == nil {
		s.vetted.Store(true)
		err = setUp(ctx, conn)
	}
	if err != nil {
		Close(conn)
		return nil, err
	}
	return conn, nil
}

func (s Server) dial(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, s.config.ConnConfig)
	return conn, config.ConnectError(err)
}

func setUp(ctx context.Context, conn *pgx.Conn, more ...string) error {
	// This stops the statements of a killed loader. A server on Windows refuses it, and finishes them instead.
	_ = Exec(ctx, conn, "SET client_connection_check_interval = '500ms'")
	return Exec(ctx, conn, append([]string{pinned}, more...)...)
}

// Close closes a connection, even if the work on it was cancelled.
func Close(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the server cleans up either way
}

// Pool lends a bounded number of connections.
type Pool struct{ *pgxpool.Pool }

// Pool returns a pool that connects on demand, and runs setup on each new connection.
func (s Server) Pool(ctx context.Context, size int, setup ...string) (*Pool, error) {
	c := s.config.Copy()
	c.MaxConns = int32(size)
	c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return setUp(ctx, conn, setup...) }
	pool, err := pgxpool.NewWithConfig(ctx, c)
	return &Pool{pool}, err
}

// With lends a connection, and rolls back a transaction that use leaves open.
func (p *Pool) With(ctx context.Context, use func(*pgx.Conn) error) error {
	return p.AcquireFunc(ctx, func(c *pgxpool.Conn) error {
		defer Rollback(ctx, c.Conn())
		return use(c.Conn())
	})
}

// Rollback ends the open transaction, if there is one.
func Rollback(ctx context.Context, conn *pgx.Conn) {
	if !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		_ = Exec(ctx, conn, "ROLLBACK") // it fails only with the connection, which rolls back too
	}
}

// Exec sends statements as one Query, which the proxy admits as a whole.
func Exec(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	return conn.PgConn().Exec(ctx, strings.Join(statements, ";\n")).Close()
}

// Value runs a query that returns one value.
func Value[T any](ctx context.Context, conn *pgx.Conn, sql string, args ...any) (T, error) {
	var v T
	err := conn.QueryRow(ctx, sql, args...).Scan(&v)
	return v, err
}

// Values runs a query that returns one column.
func Values[T any](ctx context.Context, conn *pgx.Conn, sql string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, sql, args...) // the rows carry the error
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

// Holds evaluates conditions.
func Holds(ctx context.Context, conn *pgx.Conn, conditions []string) ([]bool, error) {
	if len(conditions) == 0 {
		return nil, nil
	}
	return Value[[]bool](ctx, conn, "SELECT ARRAY["+strings.Join(conditions, ", ")+"]")
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Name is a table's name, or that of another object in a schema.
type Name struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

// Own names a table in the loader's schema.
func Own(name string) Name { return Name{Schema, name} }

// SQL is the name, quoted.
func (n Name) SQL() string { return Ident(n.Schema) + "." + Ident(n.Name) }

// Ident quotes an identifier.
func Ident(name string) string { return pgx.Identifier{name}.Sanitize() }

// Idents quotes and lists columns, each after the prefix.
func Idents(prefix string, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = prefix + Ident(name)
	}
	return strings.Join(quoted, ", ")
}

// Literal quotes a string.
func Literal(s string) string {
	s = strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
	return "'" + strings.ReplaceAll(s, "'", "''") + "'"
}

// Subquery puts a user's query in brackets, whatever it ends with.
func Subquery(query string) string {
	return fmt.Sprintf("(%s\n)", strings.TrimRight(query, "; \t\r\n"))
}

// EnsureSchema creates a schema that is missing. IF NOT EXISTS would ask for the right to, even if it is there.
func EnsureSchema(name string) string {
	return "DO " + Literal(fmt.Sprintf("BEGIN IF to_regnamespace(%s) IS NULL THEN CREATE SCHEMA %s; END IF; END", Literal(Ident(name)), Ident(name)))
}

// Fit joins a name and a suffix, shortening the name to what an identifier holds.
func Fit(name, suffix string) string {
	limit := 63
	if suffix != "" {
		limit-- // a table's array type has one more character, and must keep the suffix too
	}
	for len(name)+len(suffix) > limit {
		_, width := utf8.DecodeLastRuneInString(name)
		name = name[:len(name)-width]
	}
	return name + suffix
}
