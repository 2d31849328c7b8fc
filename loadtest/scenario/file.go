package scenario

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"pglanes/config"
	"pglanes/loadtest/pgurl"
	"pglanes/loadtest/star"
)

type file struct {
	Name       string           `toml:"name"`
	Duration   *config.Duration `toml:"duration"`
	Warmup     *config.Duration `toml:"warmup"`
	Rounds     *int             `toml:"rounds"`
	Seed       int64            `toml:"seed"`
	Scale      *float64         `toml:"scale"`
	Config     string           `toml:"config"`
	Cores      int              `toml:"cores"`
	Targets    []Target         `toml:"targets"`
	Workloads  []fileWorkload   `toml:"workloads"`
	Thresholds []fileThreshold  `toml:"thresholds"`
}

type fileThreshold struct {
	Workload      string           `toml:"workload"`
	Target        string           `toml:"target"`
	P50           *config.Duration `toml:"p50"`
	P95           *config.Duration `toml:"p95"`
	P99           *config.Duration `toml:"p99"`
	Max           *config.Duration `toml:"max"`
	MinThroughput *float64         `toml:"min_throughput"`
	MaxErrors     *int64           `toml:"max_errors"`
	MinShare      *float64         `toml:"min_share"`
	MaxShare      *float64         `toml:"max_share"`
}

// Limits far above real use, past which a slip of the finger would exhaust the machine.
const (
	maxDuration = 30 * 24 * time.Hour
	maxRounds   = 1000
	maxClients  = 100_000
	maxRate     = 1e6
	minRate     = 1e-6
)

// Options are what the command line adds to a file.
type Options struct {
	// Simulate validates for a simulation, which needs stated times but no SQL.
	Simulate bool
	// Targets replace the file's.
	Targets []Target
}

// Load reads and validates a scenario. A mistake in it is a *config.Error.
func Load(path string, opts Options) (*Scenario, error) {
	f, err := config.Decode[file](path)
	if err != nil {
		return nil, err
	}
	return build(path, f, opts)
}

// Parse is Load for text in memory. Errors call it name.
func Parse(name, text string, opts Options) (*Scenario, error) {
	f, err := config.DecodeText[file](name, text)
	if err != nil {
		return nil, err
	}
	return build(name, f, opts)
}

func build(path string, f *file, opts Options) (*Scenario, error) {
	r := reader{opts: opts, s: &Scenario{Path: path, Files: []string{path}}}
	r.top(f)
	r.targets(f.Targets)
	r.require(len(f.Workloads) > 0, "workloads", "there is no workload", "add a [[workloads]] table")
	for i, w := range f.Workloads {
		r.workload(index("workloads", i), w)
	}
	for i, t := range f.Thresholds {
		r.threshold(index("thresholds", i), t)
	}
	if r.err != nil {
		return nil, config.Locate(r.err)
	}
	return r.s, nil
}

// reader builds a Scenario, and keeps the first mistake that it meets.
type reader struct {
	opts Options
	s    *Scenario
	err  *config.Error
}

func (r *reader) require(ok bool, key, problem, fix string) {
	if !ok && r.err == nil {
		r.err = &config.Error{File: r.s.Path, Key: key, Problem: problem, Fix: fix}
	}
}

// file resolves a path that the scenario names, if it names one.
func (r *reader) file(name string) string {
	path := config.Beside(r.s.Path, name)
	if name != "" {
		r.s.Files = append(r.s.Files, path)
	}
	return path
}

func (r *reader) unreadable(key string, err error) {
	r.require(false, key, err.Error(), "paths are relative to the scenario")
}

func within[T int | float64 | time.Duration](r *reader, key string, v, low, high T) T {
	r.require(v >= low && v <= high, key, fmt.Sprintf("%v is out of range", v), fmt.Sprintf("use %v to %v", low, high))
	return v
}

func valueOr[T any](p *T, otherwise T) T {
	if p == nil {
		return otherwise
	}
	return *p
}

func index(key string, i int) string { return fmt.Sprintf("%s[%d]", key, i+1) }

func (r *reader) top(f *file) {
	s := r.s
	s.Name = cmp.Or(f.Name, strings.TrimSuffix(filepath.Base(s.Path), filepath.Ext(s.Path)))
	s.Duration = within(r, "duration", valueOr((*time.Duration)(f.Duration), 30*time.Second), 100*time.Millisecond, maxDuration)
	s.Warmup = within(r, "warmup", valueOr((*time.Duration)(f.Warmup), s.Duration/10), 0, maxDuration)
	s.Rounds = within(r, "rounds", valueOr(f.Rounds, 1), 1, maxRounds)
	s.Seed = uint64(f.Seed)
	s.Scale = within(r, "scale", valueOr(f.Scale, 1), star.MinScale, star.MaxScale)
	s.Config = r.file(f.Config)
	s.Cores = within(r, "cores", f.Cores, 0, maxClients)
	r.require(s.Config != "" || !r.opts.Simulate, "config", "a simulation needs the proxy's file", `add config = "pglanes.toml"`)
}

// Check says what is wrong with a target, if anything. It never quotes a URL, which may hold a password.
func (t Target) Check() error {
	for _, text := range []string{t.URL, cmp.Or(t.Monitor, t.URL)} {
		if err := pgurl.Check(text); err != nil {
			return fmt.Errorf("target %q %w", t.Name, err)
		}
	}
	return nil
}

func (r *reader) targets(targets []Target) {
	if len(r.opts.Targets) > 0 {
		targets = r.opts.Targets
	}
	var names []string
	for i, t := range targets {
		r.unique(index("targets", i)+".name", t.Name, names)
		err := t.Check()
		r.require(err == nil, index("targets", i), fmt.Sprint(err), "")
		names = append(names, t.Name)
	}
	r.s.Targets = targets
}

func (r *reader) unique(key, name string, taken []string) {
	r.require(name != "", key, "is missing", "")
	r.require(!slices.Contains(taken, name), key, fmt.Sprintf("%q is used twice", name), "give each its own name")
}

func (r *reader) workloadNames() (names []string) {
	for _, w := range r.s.Workloads {
		names = append(names, w.Name)
	}
	return names
}

func (r *reader) targetNames() (names []string) {
	if r.opts.Simulate || len(r.s.Targets) == 0 {
		return []string{Direct, Proxied}
	}
	for _, t := range r.s.Targets {
		names = append(names, t.Name)
	}
	return names
}

func (r *reader) oneOf(key, what, name string, known []string) {
	r.require(name == "" || slices.Contains(known, name), key, fmt.Sprintf("there is no %s %q", what, name), config.Suggest(name, known))
}

func (r *reader) threshold(key string, f fileThreshold) {
	r.oneOf(key+".workload", "workload", f.Workload, r.workloadNames())
	r.oneOf(key+".target", "target", f.Target, r.targetNames())
	r.require(f != fileThreshold{Workload: f.Workload, Target: f.Target}, key, "sets no limit",
		"add p50, p95, p99, max, min_throughput, max_errors, min_share or max_share")
	within(r, key+".min_share", valueOr(f.MinShare, 0), 0, 100)
	within(r, key+".max_share", valueOr(f.MaxShare, 0), 0, 100)
	r.s.Thresholds = append(r.s.Thresholds, Threshold{
		Workload: f.Workload, Target: f.Target,
		P50: (*time.Duration)(f.P50), P95: (*time.Duration)(f.P95), P99: (*time.Duration)(f.P99), Max: (*time.Duration)(f.Max),
		MinThroughput: f.MinThroughput, MaxErrors: f.MaxErrors, MinShare: f.MinShare, MaxShare: f.MaxShare,
	})
}
