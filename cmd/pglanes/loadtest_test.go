package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pglanes/config"
	"pglanes/loadtest/result"
	"pglanes/loadtest/throwaway"
	"pglanes/loadtest/throwaway/pgtest"
	"pglanes/proxy/cgroup"
)

// runHarness runs a command line that must end with the given status, and returns what it printed.
func runHarness(t *testing.T, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	if got := run(t.Context(), args, &out, &errOut); got != status {
		t.Fatalf("%v: exit status %d, want %d\n%s%s", args, got, status, &out, &errOut)
	}
	return out.String(), errOut.String()
}

func scenarioFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "scenario.toml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func decodeReport(t *testing.T, text string) *result.Report {
	var r result.Report
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		t.Fatal(err)
	}
	return &r
}

func TestExampleScenariosSimulate(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"storm", "morning", "large"} {
		stdout, _ := runHarness(t, exitDone, "loadtest", "--simulate", "--json=-", "../../examples/scenarios/"+name+".toml")
		if r := decodeReport(t, stdout); !strings.Contains(r.Setting, "dashboards in ") || !r.Simulated || r.Find("pglanes", "dashboards").Completed == 0 {
			t.Errorf("%s: %s", name, stdout)
		}
	}
}

func TestLoadtestUsageMistakes(t *testing.T) {
	valid := scenarioFile(t, "workloads = [{ name = 'a', sql = 'select' }]")
	for want, args := range map[string][]string{
		"did you mean":            {"loadtest", scenarioFile(t, "duraton = '1s'")},
		"NAME=URL":                {"loadtest", valid, "--target", "postgres://u:hush@localhost/db?sslmode=disable"},
		"cannot write the report": {"loadtest", valid, "--html", filepath.Join(valid, "report.html")},
		"would overwrite":         {"loadtest", valid, "--html", filepath.Dir(valid) + "/./scenario.toml"},
		"the same file":           {"loadtest", valid, "--html", valid + ".out", "--json", filepath.Dir(valid) + "/./scenario.toml.out"},
		"leave out --target":      {"loadtest", valid, "--simulate", "--target", "a=postgres://localhost"},
		"needs the proxy's file":  {"loadtest", valid, "--simulate"},
		"the scale must be":       {"demo", "--scale=0"},
		"--server needs a URL":    {"calibrate", "--server=u:hush@localhost"},
	} {
		if _, stderr := runHarness(t, exitUsage, args...); !strings.Contains(stderr, want) || strings.Contains(stderr, "hush") {
			t.Errorf("%v: %s", args, stderr)
		}
	}
}

func TestLoadtestWithNoTarget(t *testing.T) {
	t.Parallel()
	path := scenarioFile(t, `
duration = "1s"
scale = 0.001
config = "pglanes.toml"
workloads = [{ name = "scan", user = "Some One", database = "nightly", think = "10ms", sql = "select 1 / (count(*) = 1000)::int from fact_sales" }]
thresholds = [{ target = "pglanes", min_throughput = 1000 }]
`)
	// Nothing may listen on, or connect to, the addresses of a production file.
	err := os.WriteFile(filepath.Join(filepath.Dir(path), "pglanes.toml"), []byte(`
listen = "127.0.0.1:1"
server = { url = "postgres://127.0.0.1:1/postgres", slots = 2 }
services.nightly = "production"
rules = [{ service = "nightly", group = "etl" }]
groups.etl.max_dop = 1
`), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	page, data := filepath.Join(t.TempDir(), "report.html"), filepath.Join(t.TempDir(), "report.json")
	stdout, _ := runHarness(t, exitFailed, "loadtest", path, "--html", page, "--json", data)
	html, htmlErr := os.ReadFile(page)
	text, jsonErr := os.ReadFile(data)
	if err := errors.Join(htmlErr, jsonErr); err != nil || !strings.Contains(stdout, "FAILED  scan on pglanes") || !strings.Contains(string(html), "FAILED") {
		t.Fatalf("%v\n%s", err, stdout)
	}
	for _, target := range decodeReport(t, string(text)).Targets {
		if w := target.Workloads[0]; w.Errors > 0 || w.Completed+w.Unfinished == 0 {
			t.Errorf("%s: %+v", target.Name, w)
		}
	}
}

func TestTheThrowawayServerIgnoresVariablesMeantForAnother(t *testing.T) {
	path := scenarioFile(t, "duration = '200ms'\nscale = 0.001\nworkloads = [{ name = 'a', user = 'bi', sql = 'select count(*) from fact_sales' }]")
	for name, value := range map[string]string{
		"PGPASSWORD": "another", "PGSSLMODE": "verify-full", "PGCHANNELBINDING": "require", "PGOPTIONS": "-c search_path=elsewhere", "PGTARGETSESSIONATTRS": "standby",
		"PGSSLROOTCERT": "system", "PGSSLNEGOTIATION": "direct", "PGREQUIREAUTH": "md5", "PGSSLCERT": "missing.crt",
	} {
		t.Setenv(name, value)
	}
	runHarness(t, exitDone, "loadtest", path)
}

func TestALostTargetLeavesAReportOfTheOthers(t *testing.T) {
	t.Parallel()
	srv := pgtest.Shared(t)
	doomed := pgtest.Database(t, srv)
	path := scenarioFile(t, "duration = '100ms'\nworkloads = [{ name = 'a', sql = 'select' }]")
	var stdout strings.Builder
	status := run(t.Context(), []string{"loadtest", path, "--target", "kept=" + srv.URL("postgres", "postgres"), "--target", "lost=" + srv.URL("postgres", doomed)},
		&stdout, writerFunc(func(line []byte) {
			if strings.HasPrefix(string(line), "Round 1 of 1: lost") {
				if err := srv.Exec(t.Context(), "postgres", "drop database "+doomed+" with (force)"); err != nil {
					t.Error(err)
				}
			}
		}))
	if text := stdout.String(); status != exitFailed || !strings.Contains(text, "Stopped early (target lost: ") || !strings.Contains(text, "1 on kept.") {
		t.Errorf("exit status %d\n%s", status, text)
	}
}

func TestRulesSeeAWorkloadsDatabase(t *testing.T) {
	t.Parallel()
	path := scenarioFile(t, `
duration = "1s"
warmup = "0s"
scale = 0.001
config = "pglanes.toml"
workloads = [
  { name = "plain", database = "sales", think = "10ms", sql = "select count(*) from fact_sales" },
  { name = "service", database = "nightly", think = "10ms", sql = "select count(*) from fact_sales" },
]
`)
	// The last rule makes the test fail if the others are passed over.
	err := os.WriteFile(filepath.Join(filepath.Dir(path), "pglanes.toml"), []byte(`
server = { url = "postgres://127.0.0.1:1/postgres", slots = 2 }
services.nightly = "production"
rules = [{ database = "sales", group = "etl" }, { service = "nightly", database = "production", group = "etl" }, { user = "*", deny = true }]
groups.etl.max_dop = 1
`), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	runHarness(t, exitDone, "loadtest", path)
}

func TestCalibratePrintsAValidConfig(t *testing.T) {
	t.Parallel()
	srv := pgtest.New(t, throwaway.Options{})
	url := srv.URL("postgres", "postgres") + "?password=" + srv.Password()
	stdout, _ := runHarness(t, exitDone, "calibrate", "--server", url, "--step=20ms", "--max-clients=2")
	cfg, err := config.Parse("starter", stdout)
	if err != nil || cfg.Server.Slots < 1 || cfg.Server.Slots > 2 || !strings.Contains(stdout, "<- slots") || strings.Contains(stdout, srv.Password()) {
		t.Fatalf("%v\n%s", err, stdout)
	}
	if reason := cgroup.Check(t.Context(), url); cfg.CPU.Enforce != (reason == nil) {
		t.Errorf("the check of CPU shares gave %v, and calibrate wrote:\n%s", reason, stdout)
	}
}

// writerFunc calls itself with what is written.
type writerFunc func(text []byte)

func (f writerFunc) Write(text []byte) (int, error) {
	f(text)
	return len(text), nil
}

var psqlLine = regexp.MustCompile(`psql"? "(.*)"`)

// invitationWatcher is the demo's standard output. It calls invited with the psql line's connection string.
func invitationWatcher(invited func(connString string)) writerFunc {
	return func(text []byte) {
		if m := psqlLine.FindSubmatch(text); m != nil {
			invited(string(m[1]))
		}
	}
}

func TestDemoStaysOpenUntilInterrupted(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var sales int
	var passfile string
	var stderr strings.Builder
	data := filepath.Join(t.TempDir(), "demo.json")
	status := run(ctx, []string{"demo", "--duration=1s", "--scale=0.002", "--json", data}, invitationWatcher(func(connString string) {
		defer interrupt()
		passfile = strings.Split(connString, "'")[1]
		if err := pgtest.Connect(t, connString).QueryRow(ctx, "select count(*) from fact_sales").Scan(&sales); err != nil {
			t.Error(err)
		}
	}), &stderr)
	if _, err := os.Stat(filepath.Dir(passfile)); status != exitDone || sales != 2000 || !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("exit status %d, %d sales, the server's folder: %v\n%s", status, sales, err, &stderr)
	}
	if !strings.Contains(stderr.String(), "CPU shares are o") {
		t.Errorf("the demo did not say which way it ran:\n%s", &stderr)
	}
	text, _ := os.ReadFile(data)
	for _, target := range decodeReport(t, string(text)).Targets {
		for _, w := range target.Workloads {
			if w.Errors > 0 {
				t.Errorf("%s on %s: %v", w.Name, target.Name, w.ErrorMessages)
			}
		}
	}
}
