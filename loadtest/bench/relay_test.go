package bench

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pglanes/loadtest"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/throwaway"
	"pglanes/loadtest/throwaway/pgtest"
)

// relayServer has pgbench's tables, and an ordinary role that logs in without a
// password: 200 SCRAM logins would take up most of a turn.
func relayServer(b *testing.B) *throwaway.Server {
	srv := pgtest.New(b, throwaway.Options{
		Settings: map[string]string{"max_connections": "600", "shared_buffers": "512MB"},
		HBA:      "host bench bench 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n",
	})
	pgtest.Role(b, srv, "bench")
	if err := srv.Exec(b.Context(), "postgres", "create database bench owner bench"); err != nil {
		b.Fatal(err)
	}
	output(b, pgtest.Program(b, "pgbench"), "--initialize", "--quiet", "--scale=10", benchURL(srv.Addr(), "disable"))
	return srv
}

func benchURL(addr, sslmode string) string {
	return "postgres://bench@" + addr + "/bench?sslmode=" + sslmode
}

// relays starts pglanes with a plan in force, and PgBouncer in session mode, its cheapest. Both offer TLS to clients.
func relays(b *testing.B, srv *throwaway.Server) [2]pgtest.Daemon {
	certPEM, keyPEM, err := throwaway.Certificate()
	cert := pgtest.File(b, srv, "relay.crt", string(must(certPEM, err)(b)))
	key := pgtest.File(b, srv, "relay.key", string(keyPEM))
	return [2]pgtest.Daemon{
		startProxy(b, srv, "even", fmt.Sprintf(`
[tls]
cert = %q
key = %q
[groups.app]
max_dop = 2
[groups.etl]
[[rules]]
user = "bench"
group = "app"
[plans.even]
ratio = { app = 80, etl = 20 }
`, cert, key)),
		startPgBouncer(b, srv, "", fmt.Sprintf(`auth_type = trust
pool_mode = session
default_pool_size = 200
client_tls_sslmode = allow
client_tls_cert_file = %s
client_tls_key_file = %s`, cert, key), "bench"),
	}
}

// compareRelays reports each relay's rate, and its own CPU seconds for a unit of the work done, which is far less noisy.
func compareRelays(b *testing.B, both [2]pgtest.Daemon, rateUnit, cpuUnit string, measure func(addr string) (rate, work float64)) {
	var cpu, work [2]float64
	compare(b, *rounds, rateUnit, "pglanes", "pgbouncer", func(i int) float64 {
		before := cpuTime(both[i])
		rate, done := measure(both[i].Addr)
		cpu[i], work[i] = cpu[i]+cpuTime(both[i])-before, work[i]+done
		return rate
	})
	b.ReportMetric(cpu[0]/work[0], "pglanes-cpu-"+cpuUnit)
	b.ReportMetric(cpu[1]/work[1], "pgbouncer-cpu-"+cpuUnit)
}

var tpsLine = regexp.MustCompile(`tps = ([\d.]+)`)

func pgbench(b *testing.B, url string, clients int, length time.Duration, args ...string) float64 {
	args = append(args, "--no-vacuum", fmt.Sprint("--client=", clients), fmt.Sprint("--jobs=", min(clients, max(1, runtime.NumCPU()/2))),
		fmt.Sprint("--time=", max(1, int(length.Seconds()))), url)
	out := output(b, pgtest.Program(b, "pgbench"), args...)
	return must(strconv.ParseFloat(tpsLine.FindStringSubmatch(out)[1], 64))(b)
}

// BenchmarkRelay runs pgbench -S.
func BenchmarkRelay(b *testing.B) {
	both := relays(b, relayServer(b))
	for _, clients := range []int{1, 4, 16, 200} {
		for _, protocol := range []string{"simple", "extended", "prepared"} {
			b.Run(fmt.Sprintf("clients=%d/%s", clients, protocol), func(b *testing.B) {
				length := cmp.Or(*turn, 5*time.Second)
				compareRelays(b, both, "tps", "µs/tx", func(addr string) (rate, millions float64) {
					tps := pgbench(b, benchURL(addr, "disable"), clients, length, "--select-only", "--protocol="+protocol)
					return tps, tps * length.Seconds() / 1e6
				})
			})
		}
	}
}

const (
	rowBytes = 1000
	bulkRows = 1_000_000
)

// rows reads as endless lines of COPY text.
type rows struct{ at int }

var someRows = []byte(strings.Repeat(strings.Repeat("x", rowBytes-1)+"\n", 128))

func (r *rows) Read(p []byte) (int, error) {
	n := copy(p, someRows[r.at:])
	r.at = (r.at + n) % rowBytes
	return n, nil
}

// BenchmarkBulk moves 1 GB each way. The server makes and drops the rows without storing them.
func BenchmarkBulk(b *testing.B) {
	srv := relayServer(b)
	both := relays(b, srv)
	must(pgtest.Connect(b, benchURL(srv.Addr(), "disable")).Exec(b.Context(), "create table sink (line text)"))(b)
	for _, transfer := range []struct {
		name string
		move func(*pgconn.PgConn) error
	}{
		{"result", func(conn *pgconn.PgConn) error {
			return conn.Exec(b.Context(), fmt.Sprintf("select repeat('x', %d) from (select generate_series(1, %d)) as n", rowBytes, bulkRows)).Close()
		}},
		{"copy", func(conn *pgconn.PgConn) error {
			_, err := conn.CopyFrom(b.Context(), io.LimitReader(&rows{}, rowBytes*bulkRows), "copy sink from stdin where false")
			return err
		}},
	} {
		for _, sslmode := range []string{"disable", "require"} {
			b.Run(transfer.name+"/sslmode="+sslmode, func(b *testing.B) {
				compareRelays(b, both, "MB/s", "s/GB", func(addr string) (rate, gigabytes float64) {
					conn := pgtest.Connect(b, benchURL(addr, sslmode)).PgConn()
					began := time.Now()
					err := transfer.move(conn)
					return must(rowBytes*bulkRows/1e6/time.Since(began).Seconds(), err)(b), rowBytes * bulkRows / 1e9
				})
			})
		}
	}
}

// BenchmarkAgreement runs the same script file with the harness and with pgbench.
func BenchmarkAgreement(b *testing.B) {
	srv := relayServer(b)
	url, length := benchURL(srv.Addr(), "disable"), cmp.Or(*turn, 5*time.Second)
	for name, sql := range map[string]string{
		"lookup": "select abalance from pgbench_accounts where aid = :aid;",
		"range":  "select sum(abalance) from pgbench_accounts where aid between :aid and :aid + 10000;",
	} {
		const clients = 4
		file := pgtest.File(b, srv, name+".sql", "\\set aid random(1, 990000)\n"+sql+"\n")
		s := must(scenario.Parse(name, fmt.Sprintf("duration = '%v'\nwarmup = '0s'\nworkloads = [{ name = 'w', clients = %d, file = %q }]", length, clients, file),
			scenario.Options{Targets: []scenario.Target{{Name: "t", URL: url}}}))(b)
		b.Run(name, func(b *testing.B) {
			compare(b, *rounds, "tps", "harness", "pgbench", func(i int) float64 {
				if i == 1 {
					return pgbench(b, url, clients, length, "--file="+file)
				}
				return must(loadtest.Run(b.Context(), s, io.Discard))(b).Find("t", "w").Throughput
			})
		})
	}
}
