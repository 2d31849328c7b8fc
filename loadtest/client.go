package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pglanes/config"
	"pglanes/loadtest/pgurl"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/script"
	"pglanes/proxy/socket"
)

// A client runs one of its workload's statements, or one load, at a time.
type client interface {
	connect(context.Context) error
	run(context.Context) error
	close()
}

func openClient(ctx context.Context, t scenario.Target, w *scenario.Workload, id int, random *rand.Rand) (client, error) {
	c, err := newClient(t, w, id, random)
	if err == nil {
		err = c.connect(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("workload %s: %w", w.Name, err)
	}
	return c, nil
}

func newClient(t scenario.Target, w *scenario.Workload, id int, random *rand.Rand) (client, error) {
	if w.Load != "" {
		return newLoadClient(w.Load, workloadURL(t, w))
	}
	return &sqlClient{url: workloadURL(t, w), workload: w, random: random, variables: script.NewClient(id, random)}, nil
}

// workloadURL is a validated target URL with the workload's user, database and application name.
func workloadURL(t scenario.Target, w *scenario.Workload) string {
	url := pgurl.With(t.URL, "application_name", w.Application)
	if w.Database != "" {
		url = pgurl.With(url, "dbname", cmp.Or(t.Databases[w.Database], w.Database))
	}
	if given, err := pgconn.ParseConfig(url); err != nil || w.User == "" || w.User == given.User {
		return url
	}
	url = pgurl.With(url, "user", w.User)
	if t.OnePassword {
		return url
	}
	// The URL's password is another user's, and the environment's may be. An empty one makes way for the password file.
	bare := pgurl.WithoutPassword(url)
	for _, own := range []string{pgurl.With(bare, "password", ""), bare} {
		if cfg, err := pgconn.ParseConfig(own); err == nil && cfg.Password != "" {
			return own
		}
	}
	return url
}

const (
	connectTimeout = 30 * time.Second
	// cancelGrace is how long a cancelled statement may take to stop before its connection is closed.
	cancelGrace = 3 * time.Second
)

// connect opens a connection whose statements are cancelled on the server when their
// context ends, so that one target's leftovers do not slow the next.
func connect(ctx context.Context, url string) (*pgconn.PgConn, error) {
	cfg, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	cfg.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, connectTimeout)
	// The harness often shares its cores with the server that it measures.
	dial := cfg.DialFunc
	cfg.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return socket.Quick(conn), err
	}
	config.CancelOnServer(cfg, cancelGrace)
	conn, err := pgconn.ConnectConfig(ctx, cfg)
	return conn, config.ConnectError(err)
}

func disconnect(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), cancelGrace)
	defer cancel()
	conn.Close(ctx)
}

// sqlClient runs scripts on one connection, and reads and drops their results.
type sqlClient struct {
	url       string
	workload  *scenario.Workload
	random    *rand.Rand
	variables *script.Client

	conn     *pgconn.PgConn
	prepared map[*script.Statement]string
	names    int
}

func (c *sqlClient) connect(ctx context.Context) error {
	conn, err := connect(ctx, c.url)
	if err == nil {
		c.conn, c.prepared = conn, map[*script.Statement]string{}
	}
	return err
}

func (c *sqlClient) close() { disconnect(c.conn) }

func (c *sqlClient) run(ctx context.Context) error {
	if c.conn.IsClosed() {
		if err := c.connect(ctx); err != nil {
			return err
		}
	}
	st := c.workload.Statements[c.workload.Pick(c.random)]
	err := c.variables.Run(st.Script, session{c, ctx})
	if !c.conn.IsClosed() && c.conn.TxStatus() != 'I' {
		if err = cmp.Or(err, errUncommitted); c.conn.Exec(ctx, "rollback").Close() != nil {
			c.close()
		}
	}
	if failure, ok := errors.AsType[*script.Failure](err); ok {
		return fmt.Errorf("%s, line %d: %s", st.Place, failure.Line, describe(failure.Err))
	} else if err != nil {
		return fmt.Errorf("%s: %w", st.Place, err)
	}
	return nil
}

var errUncommitted = errors.New("the script ended inside a transaction, which was rolled back; end it with commit or rollback")

// session is one run of a script.
type session struct {
	*sqlClient
	ctx context.Context
}

func (s session) Sleep(d time.Duration) error {
	sleep(s.ctx, d)
	return s.ctx.Err()
}

func (s session) Run(st *script.Statement, variables *script.Client) (err error) {
	switch s.workload.Protocol {
	case scenario.Extended:
		_, err = s.conn.ExecParams(s.ctx, st.Text, variables.Parameters(st), nil, nil, nil).Close()
	case scenario.Prepared:
		name, ok := s.prepared[st]
		if !ok {
			// A pooler may keep the name of one that failed.
			s.names++
			name = "s" + strconv.Itoa(s.names)
			if _, err := s.conn.Prepare(s.ctx, name, st.Text, nil); err != nil {
				return err
			}
			s.prepared[st] = name
		}
		_, err = s.conn.ExecPrepared(s.ctx, name, variables.Parameters(st), nil, nil).Close()
	default:
		err = s.conn.Exec(s.ctx, variables.Inline(st)).Close()
	}
	return err
}
