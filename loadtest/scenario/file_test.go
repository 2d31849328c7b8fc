package scenario

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pglanes/config"
)

func load(t *testing.T, text string, opts Options) (*Scenario, error) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"test.toml":   text,
		"windows.sql": "\ufeff\\set id random(1, 9)\r\nselect :id;\r\n",
		"append.toml": "name = 'p'\nfacts = [{ table = 't', files = 't.csv', mode = 'append' }]",
		"bad.sql":     "select 1;\nselect :nothing;\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "test.toml"), opts)
}

func TestDefaultsAndWeights(t *testing.T) {
	s, err := load(t, `
[[workloads]]
name = "a"
rate = 400
start = "5s"
statements = [{ file = "windows.sql", weight = 3 }, { sql = "select :n" }]
variables = { n = 2 }
`, Options{})
	if err != nil {
		t.Fatal(err)
	}
	w := s.Workloads[0]
	if s.Name != "test" || w.Application != "a" || w.Clients != 10 {
		t.Errorf("got %+v with %+v", s, w)
	}
	random := s.Random(0, 0, 0)
	arrivals := slices.Collect(s.Schedule(0, 0).Backlog())
	var seconds float64
	for range arrivals {
		seconds += float64(w.Pick(random))
	}
	// After a warm-up of 3 s, the workload runs from 5 s to 30 s.
	if n := float64(len(arrivals)); math.Abs(n-10000) > 300 || math.Abs(seconds/n-0.25) > 0.02 ||
		arrivals[0] < 8*time.Second || slices.Max(arrivals) >= 33*time.Second {
		t.Errorf("%v arrivals from %v to %v, %v of the second statement", n, arrivals[0], slices.Max(arrivals), seconds)
	}
}

func TestMistakes(t *testing.T) {
	const head = "[[workloads]]\nname = 'a'\n"
	const valid = head + "sql = 'select 1'\n"
	for text, want := range map[string]string{
		"":                                    "there is no workload",
		"duration = '0s'\n" + valid:           "test.toml:1: duration: 0s is out of range",
		"scale = nan\n" + valid:               "scale: NaN is out of range",
		head:                                  "has nothing to run",
		head + "sql = 'select :x'":            "test.toml:3: workloads[1].sql: line 1: :x is not defined",
		head + "file = 'bad.sql'":             "bad.sql:2: :nothing is not defined",
		head + "file = 'none.sql'":            "workloads[1].file",
		head + "load = 'p.toml'\nclients = 2": "runs once at a time",
		head + "load = 'none.toml'":           "test.toml:3: workloads[1].load",
		head + "load = 'append.toml'":         "test.toml:3: workloads[1].load: the plan appends to t",
		head + "load = 'bad.sql'":             "bad.sql:1",
		valid + valid:                         `test.toml:5: workloads[2].name: "a" is used twice`,
		valid + "client = 2":                  "clients",
		valid + "clients = 0":                 "0 is out of range",
		valid + "rate = 1\nthink = '1s'":      "both rate and think",
		valid + "start = '9s'\nstop = '2s'":   "would never run",
		valid + "protocol = 'prepard'":        "prepared",
		valid + "choices.x = []":              "the list is empty",

		valid + "[[thresholds]]\nworkload = 'b'\np95 = '1s'":          `there is no workload "b"`,
		valid + "[[thresholds]]\ntarget = 'direct'":                   "sets no limit",
		valid + "[[targets]]\nname = 'x'\nurl = 'postgres://u:hush%'": "needs a URL",
	} {
		_, err := load(t, text, Options{})
		if _, ok := errors.AsType[*config.Error](err); !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := load(t, "config = 'c.toml'\n"+valid, Options{Simulate: true}); err == nil || !strings.Contains(err.Error(), "needs its time") {
		t.Errorf("simulating without times: %v", err)
	}
}
