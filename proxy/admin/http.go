package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"pglanes/config"
)

//go:embed dashboard
var embedded embed.FS

// Serve answers HTTP on l until ctx ends. It asks settings on each request, so that a reload counts at once.
func (a *Admin) Serve(ctx context.Context, l net.Listener, settings func() config.Admin) {
	server := &http.Server{
		Handler:        a.handler(settings),
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(a.log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(l); ctx.Err() == nil {
		a.log.Error("the dashboard has stopped", "error", err)
	}
}

func (a *Admin) handler(settings func() config.Admin) http.Handler {
	files, _ := fs.Sub(embedded, "dashboard") // fails only for an invalid name
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(files))
	routes.HandleFunc("GET /state", a.serveState)
	routes.HandleFunc("GET /healthz", a.serveHealth)
	// Compressing a few kilobytes would cost more than gathering them.
	routes.Handle("GET /metrics", promhttp.HandlerFor(a.metrics.registry, promhttp.HandlerOpts{DisableCompression: true}))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch s := settings(); {
		case !knownHost(r.Host, s):
			http.Error(w, "pglanes: unknown name in the Host header; add it to admin.hosts", http.StatusForbidden)
		case r.URL.Path != "/healthz" && !hasPassword(r, s.Password):
			w.Header().Set("WWW-Authenticate", `Basic realm="pglanes", charset="UTF-8"`)
			http.Error(w, "pglanes: give admin.password, with any user name", http.StatusUnauthorized)
		default:
			routes.ServeHTTP(w, r)
		}
	})
}

// knownHost defeats DNS rebinding, which needs a name that the attacker controls: an address is always safe.
func knownHost(header string, s config.Admin) bool {
	host := (&url.URL{Host: header}).Hostname()
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	own, _, _ := net.SplitHostPort(s.HTTP)
	return slices.ContainsFunc(append([]string{"localhost", own}, s.Hosts...), func(name string) bool {
		return strings.EqualFold(name, host)
	})
}

func hasPassword(r *http.Request, password string) bool {
	_, given, _ := r.BasicAuth()
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(password))
	return password == "" || subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// serveHealth tells a load balancer whether to send clients here.
func (a *Admin) serveHealth(w http.ResponseWriter, _ *http.Request) {
	switch s := a.proxy.Status(); {
	case s.Stopping:
		http.Error(w, "stopping", http.StatusServiceUnavailable)
	case !s.ServerUp:
		http.Error(w, "the database server cannot be reached", http.StatusServiceUnavailable)
	case s.NoPrimary:
		http.Error(w, "no host of server.url is the primary", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
