package scenario

import (
	"errors"
	"os"

	"pglanes/config"
	"pglanes/loader/input"
	"pglanes/loader/plan"
)

// load reads a workload's load key.
func (r *reader) load(key string, w *Workload) {
	r.require(w.Clients == 1, key+".clients", "a load plan runs once at a time", "remove clients; the plan's parallel sets its connections")
	if key += ".load"; w.Load == StarRefresh {
		r.require(len(r.s.Targets) == 0 || r.opts.Simulate, key, `"star" works only on the built-in server`, "give the path of a load plan")
		return
	}
	if w.Load = r.file(w.Load); r.opts.Simulate || r.err != nil {
		return
	}
	if _, err := os.Stat(w.Load); err != nil {
		r.unreadable(key, err)
		return
	}
	p, err := plan.Load(w.Load)
	if mistake, ok := errors.AsType[*config.Error](err); ok {
		r.err = mistake
		return
	}
	for _, t := range p.Tables() {
		r.require(t.Mode != plan.Append, key, "the plan appends to "+t.Label()+", so later runs would load nothing, or the same rows twice",
			`test a copy of the plan with mode = "replace"`)
		files, _ := input.Find(p.Dir(), t.Files, true) // the run reports what is wrong with them
		for _, file := range files {
			r.s.Files = append(r.s.Files, file.Path)
		}
	}
}
