package config

import (
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
)

// ConnectError words a failure to connect for a user. The driver tries with TLS and then without, and
// reports both: this drops a reason that is given twice, and "no TLS" where the other attempt failed too.
func ConnectError(err error) error {
	if err == nil {
		return nil
	}
	return connectError{err}
}

type connectError struct{ error }

func (e connectError) Error() string {
	lines := slices.Compact(strings.Split(e.error.Error(), "\n"))
	for i := len(lines) - 2; i > 0; i-- {
		if strings.HasSuffix(lines[i], "server refused TLS connection") {
			lines = slices.Delete(lines, i, i+1)
		}
	}
	return strings.Join(lines, "\n")
}

func (e connectError) Unwrap() error { return e.error }

// CancelOnServer has a statement cancelled on the server when its context ends, where the driver would
// only hang up and leave it running. The connection is closed if it takes longer than grace to stop.
func CancelOnServer(c *pgconn.Config, grace time.Duration) {
	c.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: grace}
	}
}
