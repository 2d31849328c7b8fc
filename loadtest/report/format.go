// Package report writes a load test's result as a table, as JSON, and as one self-contained HTML page.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"pglanes/loadtest/result"
	"pglanes/rm"
)

// JSON writes the whole result.
func JSON(w io.Writer, r *result.Report) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(r)
}

// summary is a result in words, as both the table and the page show it.
type summary struct {
	Heading string
	Columns []string
	Groups  [][][]string // for each workload, a row for each target
	Notes   []string
	Checks  []checkLine
}

type checkLine struct {
	Passed bool
	Text   string
}

// nameColumns is how many of the columns hold names; the rest hold figures.
const nameColumns = 2

func summarize(r *result.Report) summary {
	s := summary{
		Heading: heading(r),
		Columns: []string{"workload", "target", "p50", "p95", "p99", "per second", "done", "unfinished", "errors", "share"},
	}
	if r.Stopped != "" {
		s.Notes = append(s.Notes, stopNote(r))
	}
	if r.Setting != "" {
		s.Notes = append(s.Notes, r.Setting)
	}
	for i := range r.Targets[0].Workloads {
		var rows [][]string
		for _, t := range r.Targets {
			w := t.Workloads[i]
			rows = append(rows, row(t.Name, w))
			for _, e := range w.ErrorMessages {
				s.Notes = append(s.Notes, fmt.Sprintf("%s on %s: %d x %s", w.Name, t.Name, e.Count, e.Message))
			}
		}
		s.Groups = append(s.Groups, rows)
	}
	for _, t := range r.Targets {
		if t.ShareNote != "" {
			s.Notes = append(s.Notes, fmt.Sprintf("No shares for %s: %s", t.Name, t.ShareNote))
		}
	}
	for _, c := range r.Checks {
		s.Checks = append(s.Checks, describe(c))
	}
	return s
}

func heading(r *result.Report) string {
	text := rm.FormatDuration(time.Duration(r.RoundSeconds*float64(time.Second)).Round(time.Millisecond)) + " on each target"
	if r.Rounds > 1 {
		text = fmt.Sprintf("%d rounds of %s", r.Rounds, text)
	}
	if r.Simulated {
		text += ", simulated"
	}
	if r.Stopped != "" {
		text += ", stopped early"
	}
	return text
}

func stopNote(r *result.Report) string {
	var rounds []string
	for _, t := range r.Targets {
		rounds = append(rounds, fmt.Sprintf("%d on %s", t.Rounds, t.Name))
	}
	return fmt.Sprintf("Stopped early (%s). The figures are of the rounds that had ended: %s.", r.Stopped, strings.Join(rounds, ", "))
}

func row(target string, w result.Workload) []string {
	p50, p95, p99, share := "-", "-", "-", "-"
	if l := w.Latency; l != nil {
		p50, p95, p99 = Milliseconds(l.P50), Milliseconds(l.P95), Milliseconds(l.P99)
	}
	if w.Share != nil {
		share = percent(*w.Share)
	}
	return []string{w.Name, target, p50, p95, p99, figure(w.Throughput), fmt.Sprint(w.Completed), fmt.Sprint(w.Unfinished), fmt.Sprint(w.Errors), share}
}

func describe(c result.Check) checkLine {
	format := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
	switch c.Key {
	case "p50", "p95", "p99", "max":
		format = Milliseconds
	case "min_share", "max_share":
		format = percent
	case "min_throughput":
		format = figure
	}
	measured := "not measured"
	if c.Measured != nil {
		measured = "measured " + format(*c.Measured)
	}
	return checkLine{c.Passed, fmt.Sprintf("%s on %s: %s = %s, %s", c.Workload, c.Target, c.Key, format(c.Limit), measured)}
}

// Milliseconds writes a latency with three digits and its unit.
func Milliseconds(ms float64) string {
	if ms >= 1000 {
		return figure(ms/1000) + " s"
	}
	return figure(ms) + " ms"
}

func percent(v float64) string { return fmt.Sprintf("%.1f%%", v) }

// figure has three significant digits, or more where they come before the point.
func figure(v float64) string {
	if v <= 0 {
		return "0"
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
}
