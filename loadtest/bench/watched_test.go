package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"pglanes/loadtest/throwaway"
)

// watch asks each second what an open dashboard and Prometheus ask, until ctx ends.
func watch(ctx context.Context, b *testing.B, addr string) {
	for next := time.Tick(time.Second); ctx.Err() == nil; {
		for _, path := range []string{"/metrics", fmt.Sprint("/state?since=", time.Now().Unix()-1)} {
			response, err := http.Get("http://" + addr + path)
			if err != nil {
				b.Error(err)
				return
			}
			_, err = io.Copy(io.Discard, response.Body)
			if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
				b.Errorf("%s: %s, %v", path, response.Status, err)
			}
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}

// BenchmarkWatched runs pgbench -S through one proxy, with and without someone watching it.
func BenchmarkWatched(b *testing.B) {
	dashboard := fmt.Sprint("127.0.0.1:", must(throwaway.FreePort())(b))
	proxy := startProxy(b, relayServer(b), "even", fmt.Sprintf("[admin]\nhttp = %q\n[plans.even]\nratio = { other = 1 }\n", dashboard))
	compare(b, *rounds, "tps", "watched", "alone", func(i int) float64 {
		var watcher sync.WaitGroup
		defer watcher.Wait()
		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		if i == 0 {
			watcher.Go(func() { watch(ctx, b, dashboard) })
		}
		return pgbench(b, benchURL(proxy.Addr, "disable"), 16, cmp.Or(*turn, 2*time.Second), "--select-only")
	})
}
