// Package scenario reads the file that describes a load test: its workloads,
// the targets that they run against, and the thresholds that decide the verdict.
package scenario

import (
	"math/rand/v2"
	"time"

	"pglanes/loadtest/script"
)

// The targets of a scenario that names none, and of every simulation.
const (
	Direct  = "direct"
	Proxied = "pglanes"
)

// StarRefresh is the value of a workload's load key that means the built-in star schema's refresh.
const StarRefresh = "star"

// Scenario is a validated scenario, with defaults filled in and paths resolved.
type Scenario struct {
	Path string
	Name string
	// Files are Path and the files that it names.
	Files []string
	// Each round runs on each target for Warmup and then Duration. Only Duration is measured.
	Duration, Warmup time.Duration
	Rounds           int
	Seed             uint64
	Scale            float64 // of the star schema, with no targets
	Config           string  // path of the proxy's file, with no targets and in a simulation
	Cores            int     // of the simulated server; 0: its slots
	Targets          []Target
	Workloads        []*Workload
	Thresholds       []Threshold
}

// Target is a server, or something in front of one.
type Target struct {
	Name string `toml:"name"`
	URL  string `toml:"url"`
	// Monitor is a login that can read every session in pg_stat_activity. Default: URL.
	Monitor string `toml:"monitor"`
	// Databases renames workloads' databases, for a target that does not know the proxy's services.
	Databases map[string]string `toml:"databases"`
	// OnePassword means that every user has the password of URL, whatever the environment says.
	OnePassword bool `toml:"-"`
}

// Protocol is how statements are sent; the values are those of pgbench's -M.
type Protocol string

// The protocols.
const (
	Simple   Protocol = "simple"
	Extended Protocol = "extended"
	Prepared Protocol = "prepared"
)

// Workload is a set of clients that behave alike.
type Workload struct {
	Name           string
	User, Database string // empty: the target's
	Application    string
	Clients        int
	Rate           float64       // arrivals a second in an open loop; 0: a closed loop
	Think          time.Duration // mean pause in a closed loop
	Protocol       Protocol
	// Start and Stop count from the end of the warm-up. A Start of 0 includes the warm-up.
	Start, Stop time.Duration
	Statements  []Statement
	Load        string // path of a load plan, or StarRefresh; its one Statement has no script

	totalWeight float64
}

// Statement is one of the things that a workload runs.
type Statement struct {
	Script *script.Script // nil if only a time is stated
	Place  string         // where the script is written, for errors
	Weight float64
	// Time and DOP say, for a simulation, how long it takes on an idle server, and with how many processes.
	Time time.Duration
	DOP  int
}

// Pick draws the index of a statement, by weight.
func (w *Workload) Pick(random *rand.Rand) int {
	at := random.Float64() * w.totalWeight
	for i, st := range w.Statements {
		if at -= st.Weight; at < 0 {
			return i
		}
	}
	return len(w.Statements) - 1
}

// Threshold holds limits on results. An empty Workload or Target means every one; a nil limit is not checked.
type Threshold struct {
	Workload, Target   string
	P50, P95, P99, Max *time.Duration
	MinThroughput      *float64
	MaxErrors          *int64
	MinShare, MaxShare *float64 // percent
}
