package bench

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"pglanes/loadtest/throwaway"
	"pglanes/loadtest/throwaway/pgtest"
)

// BenchmarkCluster runs pgbench -S through one of two proxies that share a budget, and through one on its own.
func BenchmarkCluster(b *testing.B) {
	srv := relayServer(b)
	peer := fmt.Sprint("http://127.0.0.1:", must(throwaway.FreePort())(b))
	etcd := pgtest.StartDaemon(b, srv, fmt.Sprintf(`
name: bench
data-dir: %q
listen-client-urls: &url http://127.0.0.1:PORT
advertise-client-urls: *url
listen-peer-urls: %[2]s
initial-advertise-peer-urls: %[2]s
initial-cluster: bench=%[2]s
`, b.TempDir(), peer), pgtest.Program(b, "etcd"), "--config-file")

	const plan = "[groups.app]\n[[rules]]\nuser = 'bench'\ngroup = 'app'\n[plans.even]\nratio.app = 1\n"
	shared := plan + fmt.Sprintf("[cluster]\netcd = %q\n", etcd.Addr)
	startProxy(b, srv, "even", shared)
	both := [2]pgtest.Daemon{startProxy(b, srv, "even", shared), startProxy(b, srv, "even", plan)}
	for _, clients := range []int{1, 16, 200} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			compare(b, *rounds, "tps", "cluster", "alone", func(i int) float64 {
				return pgbench(b, benchURL(both[i].Addr, "disable"), clients, cmp.Or(*turn, 5*time.Second), "--select-only")
			})
		})
	}
}
