package pgtest

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"pglanes/loadtest/throwaway"
)

// Daemon is a program that runs beside a server, or in front of it.
type Daemon struct {
	Addr string
	PID  int
}

// StartDaemon runs a program with a config file of its own until the test ends. In the config, PORT stands for its port.
func StartDaemon(t testing.TB, srv *throwaway.Server, config, program string, args ...string) Daemon {
	t.Helper()
	free, err := throwaway.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	port := strconv.Itoa(free)
	path := File(t, srv, port+".conf", strings.Replace(config, "PORT", port, 1))
	log, err := os.Create(path + ".log")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(program, append(args, path)...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it is meant to end by a signal
		close(exited)
	}()
	t.Cleanup(func() {
		if cmd.Process.Signal(os.Interrupt) != nil {
			_ = cmd.Process.Kill()
		}
		<-exited
		log.Close()
	})

	addr := net.JoinHostPort("127.0.0.1", port)
	Eventually(t, program+" to listen", func() bool {
		select {
		case <-exited:
			said, _ := os.ReadFile(log.Name()) // the test fails either way
			t.Fatalf("%s exited:\n%s", program, said)
		default:
		}
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return Daemon{addr, cmd.Process.Pid}
}

// File writes a file that a daemon can read after it has dropped root. The server's folder keeps it private.
func File(t testing.TB, srv *throwaway.Server, name, text string) string {
	t.Helper()
	path := filepath.Join(srv.Dir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// PgBouncer is how one is to be set up.
type PgBouncer struct {
	Program  string
	Settings string // more of its [pgbouncer] section
	Database string // more of its entry in [databases]
	Users    []string
}

// Start runs it in front of a server until the test ends.
func (p PgBouncer) Start(t testing.TB, srv *throwaway.Server) Daemon {
	t.Helper()
	var passwords string
	for _, name := range p.Users {
		passwords += fmt.Sprintf("%q %q\n", name, srv.Password())
	}
	head := fmt.Sprintf(`[pgbouncer]
listen_addr = 127.0.0.1
listen_port = PORT
unix_socket_dir =
server_tls_sslmode = disable
max_client_conn = 500
log_connections = 0
log_disconnections = 0
auth_file = %s
`, File(t, srv, rand.Text()+".users", passwords))
	if os.Geteuid() == 0 {
		name := "postgres"
		if _, err := user.Lookup(name); err != nil {
			name = "nobody"
		}
		head += "user = " + name + "\n"
	}
	config := fmt.Sprintf("%s%s\n[databases]\n* = host=127.0.0.1 port=%d %s\n", head, p.Settings, srv.Port(), p.Database)
	return StartDaemon(t, srv, config, Program(t, p.Program))
}
