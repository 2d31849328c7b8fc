// Package throwaway runs a private PostgreSQL server in a temporary folder,
// for the demo, the load test and the project's own tests.
//
// The server listens on loopback and on a Unix socket, asks for a generated
// password, and is removed by Close. On Unix it is also removed when the
// process that started it dies without calling Close.
package throwaway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
)

// Superuser is the name of the server's superuser, and of its first database.
const Superuser = "postgres"

// Options describe a server. The zero value is a fast, password-protected one.
type Options struct {
	// BinDir holds initdb and pg_ctl. Default: what Find returns, or else
	// a build that is fetched once into the user's cache.
	BinDir string
	// Settings are added to postgresql.conf, after the package's own.
	Settings map[string]string
	// HBA replaces pg_hba.conf. Default: SCRAM for everyone.
	HBA string
	// Trust lets every local user log in as any role without a password.
	Trust bool
	// TLS turns on ssl, with a generated certificate for localhost and 127.0.0.1.
	TLS bool
	// Durable keeps fsync and full-page writes on, as on a real server.
	Durable bool
}

// Server is a running throwaway PostgreSQL.
type Server struct {
	binDir   string
	dir      string
	port     int
	password string
	version  int
	owner    account

	closeOnce sync.Once
	closeErr  error
	dismiss   func() // ends the watchdog
}

// Start creates a server and returns when it accepts connections.
// The context bounds the start only.
func Start(ctx context.Context, opts Options) (*Server, error) { return start(ctx, opts, Find) }

func start(ctx context.Context, opts Options, find func() (string, error)) (*Server, error) {
	s := &Server{binDir: opts.BinDir, password: rand.Text(), dismiss: func() {}}
	err := s.create(ctx, opts, find)
	if err == nil {
		err = s.startOnFreePort(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("throwaway server: %w", err), s.Close())
	}
	return s, nil
}

// Addr is the server's TCP address, as host:port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// Port is the server's TCP port, which also names its Unix socket.
func (s *Server) Port() int { return s.port }

// Password is the superuser's generated password. CreateRole gives it to other roles too.
func (s *Server) Password() string { return s.password }

// URL reaches the server over TCP, with the generated password.
func (s *Server) URL(user, database string) string { return s.URLAt(s.Addr(), user, database) }

// URLAt is URL for something that stands in front of the server at addr.
func (s *Server) URLAt(addr, user, database string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword(user, s.password), Host: addr, Path: "/" + database}
	return u.String()
}

// FirmURL is URLAt with the parameters that a user's PG variables, meant for another server, must not change.
func (s *Server) FirmURL(addr, user, database string) string {
	return s.URLAt(addr, user, database) +
		"?sslmode=prefer&sslnegotiation=postgres&sslrootcert=&sslcert=&sslkey=&require_auth=&channel_binding=prefer&target_session_attrs=any&options="
}

// SocketDir holds the server's Unix socket.
func (s *Server) SocketDir() string { return s.dir }

// Dir is the server's private folder. Files put directly in it are removed with the server.
func (s *Server) Dir() string { return s.dir }

// DataDir is the server's data directory.
func (s *Server) DataDir() string { return filepath.Join(s.dir, "data") }

// CertFile is the server's self-signed certificate, with Options.TLS.
func (s *Server) CertFile() string { return filepath.Join(s.DataDir(), "server.crt") }

// KeyFile is the private key of CertFile.
func (s *Server) KeyFile() string { return filepath.Join(s.DataDir(), "server.key") }

// Bin is the path of a program of the server's own installation, such as psql.
func (s *Server) Bin(program string) string { return filepath.Join(s.binDir, program) }

// Version is the server's major version.
func (s *Server) Version() int { return s.version }

// Log is all that the server has logged so far.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logFile()) // there is none before the first start
	return string(text)
}

func (s *Server) logFile() string { return filepath.Join(s.dir, "server.log") }

// Exec runs SQL as the superuser, on a connection of its own.
func (s *Server) Exec(ctx context.Context, database, sql string) error {
	conn, err := pgx.Connect(ctx, s.FirmURL(s.Addr(), Superuser, database))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// CreateRole makes sure that an ordinary role exists which can log in with URL.
func (s *Server) CreateRole(ctx context.Context, name string) error {
	err := s.Exec(ctx, Superuser, fmt.Sprintf("create role %s login password '%s'", pgx.Identifier{name}.Sanitize(), s.password))
	var state interface{ SQLState() string }
	// The second code is what the loser of two concurrent creations gets.
	if errors.As(err, &state) && (state.SQLState() == "42710" || state.SQLState() == "23505") {
		return nil
	}
	return err
}

// Stop shuts the server down cleanly and keeps its data, for Restart.
func (s *Server) Stop() error { return s.stop("fast") }

// Crash stops the server without a checkpoint, so that Restart runs recovery.
func (s *Server) Crash() error { return s.stop("immediate") }

// Restart starts the server again on the same port, stopping it first if it runs.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.start(ctx)
}

// Close stops the server and deletes its files. It is safe to repeat.
func (s *Server) Close() error {
	s.closeOnce.Do(func() {
		if s.dir != "" {
			s.closeErr = errors.Join(s.Crash(), os.RemoveAll(s.dir))
		}
		s.dismiss()
	})
	return s.closeErr
}

func (s *Server) startOnFreePort(ctx context.Context) (err error) {
	// Another process may take a port between the check and the server's bind.
	for range 5 {
		if s.port, err = FreePort(); err != nil {
			return err
		}
		if err = s.start(ctx); err == nil || !strings.Contains(s.Log(), "could not bind") {
			return err
		}
	}
	return err
}

func (s *Server) start(ctx context.Context) error {
	// Interrupting pg_ctl could leave a server that has no PID file yet, which Close would miss.
	err := s.run(context.WithoutCancel(ctx), "pg_ctl", "start", "--wait", "--silent", "--timeout=120",
		"--log="+s.logFile(), "-o", "-p "+strconv.Itoa(s.port))
	if err != nil {
		return fmt.Errorf("%w\n%s", err, s.Log())
	}
	return ctx.Err()
}

func (s *Server) stop(mode string) error {
	if _, err := os.Stat(filepath.Join(s.DataDir(), "postmaster.pid")); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return s.run(context.Background(), "pg_ctl", "stop", "--wait", "--silent", "--mode="+mode)
}

// run runs one of the server's programs as the owner of its files.
func (s *Server) run(ctx context.Context, program string, args ...string) error {
	// Output goes to a file: a pipe would be held open by the server that pg_ctl leaves behind.
	out, err := os.CreateTemp(s.dir, program+"-*.out")
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := s.command(ctx, s.Bin(program), args...)
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		text, _ := os.ReadFile(out.Name())
		return fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(string(text)))
	}
	return nil
}

func (s *Server) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = s.dir
	// The user's PG variables describe some other server.
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "PG") {
			cmd.Env = append(cmd.Env, v)
		}
	}
	cmd.Env = append(cmd.Env, "PGDATA="+s.DataDir(), "TZ=UTC", "LC_ALL=C")
	s.owner.detach(cmd)
	return cmd
}
