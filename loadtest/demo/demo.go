// Package demo shows the product at work on a throwaway server: the same mixed
// workload, first directly and then through the proxy.
package demo

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"text/template"
	"time"

	"pglanes/config"
	"pglanes/loadtest"
	"pglanes/loadtest/report"
	"pglanes/loadtest/result"
	"pglanes/loadtest/sandbox"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/throwaway"
	"pglanes/proxy/cgroup"
)

//go:embed *.tmpl
var files embed.FS

var templates = template.Must(template.ParseFS(files, "*.tmpl"))

// Options size the demo.
type Options struct {
	Duration time.Duration // measured on each target
	Scale    float64
}

// Demo is a loaded server with a proxy in front of it.
type Demo struct {
	scenario *scenario.Scenario
	box      *sandbox.Sandbox
	proxy    *sandbox.Proxy
	config   *config.Config
	passfile string
	noCPU    error // why it runs without CPU shares
}

// Start starts the server, loads it, and starts the proxy.
func Start(ctx context.Context, opts Options, progress io.Writer) (*Demo, error) {
	s, err := newScenario(opts)
	if err != nil {
		return nil, err
	}
	box, err := sandbox.Start(ctx, s, progress)
	if err != nil {
		return nil, err
	}
	d := &Demo{scenario: s, box: box, passfile: filepath.Join(box.Dir(), "pgpass")}
	if err = box.Prepare(ctx, s); err == nil {
		err = d.startProxy(ctx, progress)
	}
	if err != nil {
		return nil, errors.Join(err, box.Close())
	}
	s.Targets = []scenario.Target{box.Target(scenario.Direct, box.Addr()), box.Target(scenario.Proxied, d.proxy.Addr().String())}
	return d, nil
}

// newScenario sizes the crowd to the machine, so that it overloads a large one too.
func newScenario(opts Options) (*scenario.Scenario, error) {
	cores := min(runtime.NumCPU(), 32)
	var text strings.Builder
	err := templates.ExecuteTemplate(&text, "scenario.toml.tmpl", struct {
		Options
		Warmup               time.Duration
		Analysts, Transforms int
	}{opts, opts.Duration / 5, 6 * cores, 2 * cores})
	if err != nil {
		return nil, err
	}
	return scenario.Parse("demo", text.String(), scenario.Options{})
}

func (d *Demo) startProxy(ctx context.Context, log io.Writer) error {
	if err := os.WriteFile(d.passfile, []byte("*:*:*:*:"+d.box.Password()+"\n"), 0o600); err != nil {
		return err
	}
	d.noCPU = cgroup.Check(ctx, d.box.ControlURL())
	var text bytes.Buffer
	err := templates.ExecuteTemplate(&text, "pglanes.toml.tmpl", struct {
		Listen, HTTP, Server string
		CPU                  bool
	}{
		Listen: preferredAddr(config.DefaultListen), HTTP: preferredAddr("127.0.0.1:6544"), Server: d.box.ControlURL(), CPU: d.noCPU == nil,
	})
	if err != nil {
		return err
	}
	path := filepath.Join(d.box.Dir(), "pglanes.toml")
	if err := os.WriteFile(path, text.Bytes(), 0o600); err != nil {
		return err
	}
	if d.config, err = config.Load(path); err != nil {
		return err
	}
	d.proxy, err = sandbox.StartProxy(d.config, log)
	return err
}

// preferredAddr is addr if it is free, and otherwise any port.
func preferredAddr(addr string) string {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return "127.0.0.1:0"
	}
	l.Close()
	return addr
}

// Close stops the proxy and removes the server.
func (d *Demo) Close() error { return errors.Join(d.proxy.Close(), d.box.Close()) }

// Run runs the workload directly and through the proxy.
func (d *Demo) Run(ctx context.Context, progress io.Writer) (*result.Report, error) {
	w := d.scenario.Workloads
	fmt.Fprintf(progress, `
The workload: %v dashboard queries a second, %d analysts and %d ETL jobs that
repeat full scans, and the loader refreshing a fact table.
The plan: dashboards and loads first, then ETL and analysts 60 to 40, on %d slots.
%s
Watch the second half at http://%s/

`, w[0].Rate, w[1].Clients, w[2].Clients, d.config.Capacity().Slots, d.method(), d.proxy.HTTPAddr())
	return loadtest.Run(ctx, d.scenario, progress)
}

// method says which way the proxy shares the server.
func (d *Demo) method() string {
	if d.noCPU != nil {
		return fmt.Sprintf("CPU shares are off, so only admission shares the server: %v", d.noCPU)
	}
	return "CPU shares are on: the kernel also divides the CPUs by the plan."
}

// Conclusion is the result in a sentence, or "" if a run was too short to give one.
func Conclusion(r *result.Report) string {
	direct, proxied := r.Find(scenario.Direct, "dashboards").Latency, r.Find(scenario.Proxied, "dashboards").Latency
	if direct == nil || proxied == nil {
		return ""
	}
	return fmt.Sprintf("\nDashboard p95: %s directly, %s through pglanes.\n", report.Milliseconds(direct.P95), report.Milliseconds(proxied.P95))
}

// Invitation tells the user how to reach the proxy. The password stays in a private file.
func (d *Demo) Invitation() string {
	psql := "psql"
	if _, err := exec.LookPath(psql); err != nil {
		if own, err := exec.LookPath(d.box.Bin(psql)); err == nil {
			psql = `"` + own + `"`
		}
	}
	host, port, _ := net.SplitHostPort(d.proxy.Addr().String())
	login := func(database, user string) string {
		return fmt.Sprintf(`%s "host=%s port=%s dbname=%s user=%s passfile='%s' password='' sslmode=disable"`, psql, host, port, database, user, filepath.ToSlash(d.passfile))
	}
	return fmt.Sprintf(`
The proxy is still open. Query it as bi, analyst or etl:

  %s

Or use the console (SHOW GROUPS; SET PLAN night;):

  %s

Dashboard: http://%s/
Config:    %s
Ctrl-C stops everything and deletes the server.
`, login(sandbox.Database, "bi"), login("pglanes", throwaway.Superuser), d.proxy.HTTPAddr(), d.config.Path)
}
