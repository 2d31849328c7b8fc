// Package admin lets a DBA see and steer a running proxy: the console, the
// dashboard, the metrics and the log of events.
//
// All of them read the same figures, through [Proxy], and only when asked. The
// sessions' one cost is [Admin.Record] at the end of each statement. No statement
// text gets here with its literals.
package admin

import (
	"log/slog"
	"runtime/debug"
	"time"

	"pglanes/rm"
)

// Proxy is what the admin tools need of the proxy. An error's text is shown to the admin.
type Proxy interface {
	Status() Status
	// Sessions lists all sessions, or only those with a statement that waits or runs.
	Sessions(onlyBusy bool) []Session
	Quarantined() []Quarantined

	// SetPlan puts a plan in force. An empty name gives the choice back to the file and its windows.
	SetPlan(name string) error
	// Reload warns of what needs a restart, and of what is valid but unlikely to be meant.
	Reload() (warnings []string, err error)
	Pause(group string, paused bool) error
	Cancel(pid uint32) error
	Kill(pid uint32) error
	Move(pid uint32, group string) error
	Release(id int) error
}

// Status is the proxy as a whole, at one moment.
type Status struct {
	Policy         *rm.Policy
	PlanSource     string // why that plan is in force
	Capacity       rm.Capacity
	Groups         []rm.GroupStatus
	Servers        []Server
	Listen, Server string
	ServerUp       bool
	NoPrimary      bool // of several hosts, the one that last took writes has become a standby, and none has followed it
	Stopping       bool
}

// State is what a session is doing.
type State string

// The states.
const (
	Idle              State = "idle"
	IdleInTransaction State = "idle in transaction"
	Waiting           State = "waiting"
	Running           State = "running"
	RunningShort      State = "running short"
	Lent              State = "lent" // it waits on a lock or on its client, and others use its slots
)

// Session is one client at one moment.
type Session struct {
	PID         uint32        `json:"pid"` // of its backend, as in pg_stat_activity
	Group       string        `json:"group"`
	User        string        `json:"user"`
	Database    string        `json:"-"`
	Application string        `json:"application"`
	Address     string        `json:"-"`
	State       State         `json:"state"`
	For         time.Duration `json:"-"`   // in that state
	DOP         int           `json:"dop"` // wanted while it waits, then granted
	Place       int           `json:"place"`
	Reason      string        `json:"reason"`
	Statement   string        `json:"statement"`
}

// Quarantined is an entry of the quarantine, with the time that it has left.
type Quarantined struct {
	rm.Quarantined
	Left time.Duration
}

// Admin serves one proxy. It is safe for concurrent use.
type Admin struct {
	proxy Proxy
	log   *slog.Logger

	events     eventLog
	statements statementTable
	history    history
	metrics    metrics
}

// New makes the admin tools. Until [Admin.Sample] runs, they have no history.
func New(proxy Proxy, log *slog.Logger) *Admin {
	return &Admin{proxy: proxy, log: log, statements: newStatementTable(), metrics: newMetrics(proxy)}
}

// Version is the release, or the commit, that this program was built from.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
