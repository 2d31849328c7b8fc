package db

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
)

var errPooled = errors.New("a pooler at this address shares server connections among its clients, and a load needs " +
	"its own for its locks and settings; give the address of the server, of pglanes or of a pool in session mode")

// refuseSharedBackend fails if conn leads to a pool in transaction or statement mode. It leaves
// nothing behind there, where a lock or a setting would outlast the load and pass to other clients.
func (s Server) refuseSharedBackend(ctx context.Context, conn *pgx.Conn) error {
	first, err := backendPID(ctx, conn)
	if err != nil || first == strconv.FormatUint(uint64(conn.PgConn().PID()), 10) {
		return err // a pooler makes up the PID that it tells its clients
	}
	// Such a pool either hands the same backend to another client, or passes its backends round. One look may miss that.
	const looks = 3
	for range looks {
		other := s.anotherPID(ctx)
		if other == first {
			return errPooled
		}
		for range 2 {
			if again, err := backendPID(ctx, conn); err != nil {
				return err
			} else if again != first {
				return errPooled
			}
		}
		if other == "" {
			break
		}
	}
	return nil
}

// anotherPID returns the backend of a new connection, or "" if there is no room for one.
func (s Server) anotherPID(ctx context.Context) (pid string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if conn, err := s.dial(ctx); err == nil {
		defer Close(conn)
		pid, _ = backendPID(ctx, conn)
	}
	return pid
}

// backendPID uses one Query, since a pooler may part the messages of the extended protocol.
func backendPID(ctx context.Context, conn *pgx.Conn) (string, error) {
	results, err := conn.PgConn().Exec(ctx, "SELECT pg_backend_pid()").ReadAll()
	if err != nil {
		return "", err
	}
	if len(results) != 1 || len(results[0].Rows) != 1 {
		return "", errors.New("this is not a PostgreSQL database: it did not answer a query")
	}
	return string(results[0].Rows[0][0]), nil
}
