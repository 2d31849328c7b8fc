package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"pglanes/config"
	"pglanes/loadtest/script"
)

type fileWorkload struct {
	Name        string              `toml:"name"`
	User        string              `toml:"user"`
	Database    string              `toml:"database"`
	Application string              `toml:"application"`
	Clients     *int                `toml:"clients"`
	Rate        *float64            `toml:"rate"`
	Think       config.Duration     `toml:"think"`
	Start       config.Duration     `toml:"start"`
	Stop        *config.Duration    `toml:"stop"`
	Protocol    string              `toml:"protocol"`
	Variables   map[string]float64  `toml:"variables"`
	Choices     map[string][]string `toml:"choices"`
	Statements  []fileStatement     `toml:"statements"`
	Load        string              `toml:"load"`

	// A workload of one statement can be written with that statement's keys.
	SQL  string          `toml:"sql"`
	File string          `toml:"file"`
	Time config.Duration `toml:"time"`
	DOP  int             `toml:"dop"`
}

type fileStatement struct {
	SQL    string          `toml:"sql"`
	File   string          `toml:"file"`
	Weight *float64        `toml:"weight"`
	Time   config.Duration `toml:"time"`
	DOP    int             `toml:"dop"`
}

// openLoopClients is the default size of the pool that serves an open loop's arrivals.
const openLoopClients = 10

func (r *reader) workload(key string, f fileWorkload) {
	r.unique(key+".name", f.Name, r.workloadNames())
	r.oneOf(key+".protocol", "protocol", f.Protocol, []string{string(Simple), string(Extended), string(Prepared)})
	w := &Workload{
		Name: f.Name, User: f.User, Database: f.Database, Application: cmp.Or(f.Application, f.Name),
		Protocol: cmp.Or(Protocol(f.Protocol), Simple), Load: f.Load,
	}
	r.pacing(key, f, w)
	for name, texts := range f.Choices {
		r.require(len(texts) > 0, key+".choices."+name, "the list is empty", "")
	}

	single := fileStatement{SQL: f.SQL, File: f.File, Time: f.Time, DOP: f.DOP}
	if len(f.Statements) == 0 {
		r.statement(key, "sql", single, f, w)
	} else {
		r.require(single == fileStatement{}, key, "has both statements and a statement's keys", "move sql, file, time and dop into [[workloads.statements]]")
	}
	for i, st := range f.Statements {
		place := index("statements", i)
		r.statement(key+"."+place, place, st, f, w)
	}

	if f.Load != "" {
		r.load(key, w)
	}
	r.s.Workloads = append(r.s.Workloads, w)
}

func (r *reader) pacing(key string, f fileWorkload, w *Workload) {
	clients := 1
	if f.Rate != nil {
		w.Rate = within(r, key+".rate", *f.Rate, minRate, maxRate)
		r.require(f.Think == 0, key, "has both rate and think", "keep rate for an open loop, or think for a closed one")
		if f.Load == "" {
			clients = openLoopClients
		}
	}
	w.Clients = within(r, key+".clients", valueOr(f.Clients, clients), 1, maxClients)
	w.Think = within(r, key+".think", time.Duration(f.Think), 0, maxDuration)
	w.Start = within(r, key+".start", time.Duration(f.Start), 0, r.s.Duration)
	w.Stop = within(r, key+".stop", valueOr((*time.Duration)(f.Stop), r.s.Duration), 0, r.s.Duration)
	r.require(w.Start < w.Stop, key+".start", "the workload would never run", "make start earlier than stop and duration")
}

// statement reads one script. Errors at run time call it place, unless it has a file.
func (r *reader) statement(key, place string, f fileStatement, fw fileWorkload, w *Workload) {
	st := Statement{
		Weight: within(r, key+".weight", valueOr(f.Weight, 1), 1e-9, 1e9),
		Time:   within(r, key+".time", time.Duration(f.Time), 0, maxDuration),
		DOP:    within(r, key+".dop", cmp.Or(f.DOP, 1), 1, 1024),
		Place:  cmp.Or(f.File, place),
	}
	hasSQL := f.SQL != "" || f.File != ""
	r.require(f.SQL == "" || f.File == "", key, "has both sql and file", "keep one")
	r.require(!hasSQL || fw.Load == "", key, "has both SQL and a load plan", "make them two workloads")
	if r.opts.Simulate {
		r.require(st.Time >= time.Microsecond, key, "a simulation needs its time", `add time = "1s", as measured on an idle server`)
	} else {
		r.require(hasSQL || fw.Load != "", key, "has nothing to run", "add sql, file or load, or use --simulate")
	}
	if hasSQL && r.err == nil {
		st.Script = r.script(key, f, script.Variables{Numbers: fw.Variables, Choices: fw.Choices})
	}
	w.Statements = append(w.Statements, st)
	w.totalWeight += st.Weight
}

func (r *reader) script(key string, f fileStatement, vars script.Variables) *script.Script {
	if f.File == "" {
		s, err := script.Parse(f.SQL, vars)
		r.require(err == nil, key+".sql", fmt.Sprint(err), "")
		return s
	}
	path := r.file(f.File)
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		r.unreadable(key+".file", err)
		return nil
	}
	s, err := script.Parse(string(text), vars)
	if mistake, ok := errors.AsType[*script.Error](err); ok {
		r.err = &config.Error{File: path, Line: mistake.Line, Problem: mistake.Problem}
	}
	return s
}
