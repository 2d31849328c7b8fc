package result

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"pglanes/loadtest/scenario"
)

const (
	// timelinePoints bounds a round's timeline, so that memory does not grow with its length.
	timelinePoints = 120
	// distinctErrors bounds the messages kept; further ones are counted together.
	distinctErrors = 10
	longestLatency = 60 * 24 * time.Hour
)

// Recorder gathers one target's figures. Its methods other than those of Series are not safe for concurrent use.
type Recorder struct {
	name      string
	s         *scenario.Scenario
	series    []*Series
	shareNote string
	ended     Target // the figures of the rounds that have ended
}

// NewRecorder returns an empty recorder for the named target.
func NewRecorder(s *scenario.Scenario, target string) *Recorder {
	r := &Recorder{name: target, s: s}
	for _, w := range s.Workloads {
		r.series = append(r.series, &Series{
			s:        s,
			w:        w,
			interval: interval(s),
			all:      hdrhistogram.New(1, longestLatency.Microseconds(), 3),
			recent:   hdrhistogram.New(1, longestLatency.Microseconds(), 2),
			messages: []ErrorCount{},
		})
	}
	return r
}

// interval cuts a round into equal parts of about a second or more.
func interval(s *scenario.Scenario) time.Duration {
	points := min(max(s.Duration/time.Second, 1), timelinePoints)
	return s.Duration / points
}

// Workload is the series of the scenario's i-th workload.
func (r *Recorder) Workload(i int) *Series { return r.series[i] }

// NoShares records why the shares of the server are not known.
func (r *Recorder) NoShares(reason string) { r.shareNote = reason }

// EndRound must follow each round. One that lacks it is left out of the report.
func (r *Recorder) EndRound() {
	for _, se := range r.series {
		se.mu.Lock()
		se.rounds++
		se.atWork += max(se.w.Stop, se.lastEnd) - se.w.Start
		se.lastEnd = 0
		se.advance(se.rounds * se.pointsPerRound())
		se.mu.Unlock()
	}
	r.ended = r.target()
}

// Series gathers one workload's figures on one target. It is safe for concurrent use.
// Its times count from the start of the present round's warm-up.
type Series struct {
	s        *scenario.Scenario
	w        *scenario.Workload
	interval time.Duration

	mu                            sync.Mutex
	rounds                        int
	all, recent                   *hdrhistogram.Histogram // microseconds
	completed, unfinished, errors int64
	recentErrors                  int64
	messages                      []ErrorCount
	kinds                         []string // of the messages: each without what it quotes
	timeline                      []Point
	processSeconds                float64

	// A backlog keeps a workload at work past its stop, and its throughput is over all that time.
	lastEnd time.Duration // of this round's statements, from the end of the warm-up
	atWork  time.Duration // in the rounds that have ended
}

func (se *Series) pointsPerRound() int { return int(se.s.Duration / se.interval) }

// Never is the end of a statement that has not ended.
const Never = time.Duration(math.MaxInt64)

// Record notes a statement that was due at one time and ended at another, with failure as
// its error message or "". One that outlasted the round is unfinished, however it ended.
func (se *Series) Record(due, ended time.Duration, failure string) {
	roundEnd := se.s.Warmup + se.s.Duration
	if ended < se.s.Warmup || due >= roundEnd {
		return
	}
	micros := min(max((min(ended, roundEnd)-due).Microseconds(), 1), longestLatency.Microseconds())

	se.mu.Lock()
	defer se.mu.Unlock()
	se.lastEnd = max(se.lastEnd, min(ended, roundEnd)-se.s.Warmup)
	if ended >= roundEnd {
		se.unfinished++
		_ = se.all.RecordValue(micros) // fails only out of range
		return
	}
	se.advance(se.rounds*se.pointsPerRound() + min(int((ended-se.s.Warmup)/se.interval), se.pointsPerRound()-1))
	if failure != "" {
		se.fail(failure)
		return
	}
	se.completed++
	_ = se.all.RecordValue(micros)
	_ = se.recent.RecordValue(micros)
}

// Busy adds time that server processes spent on the workload.
func (se *Series) Busy(processSeconds float64) {
	se.mu.Lock()
	defer se.mu.Unlock()
	se.processSeconds += processSeconds
}

// quoted is where the server's messages hold a statement's values.
var quoted = regexp.MustCompile(`"[^"]*"`)

func (se *Series) fail(message string) {
	se.errors++
	se.recentErrors++
	kind := quoted.ReplaceAllLiteralString(message, "")
	if !slices.Contains(se.kinds, kind) && len(se.kinds) >= distinctErrors {
		message, kind = "(other errors)", ""
	}
	i := slices.Index(se.kinds, kind)
	if i < 0 {
		i, se.kinds, se.messages = len(se.kinds), append(se.kinds, kind), append(se.messages, ErrorCount{Message: message})
	}
	se.messages[i].Count++
}

// advance closes intervals until the timeline has the given number of points.
func (se *Series) advance(points int) {
	for len(se.timeline) < points {
		p := Point{Errors: se.recentErrors}
		if n := se.recent.TotalCount(); n > 0 {
			p.Throughput = float64(n) / se.interval.Seconds()
			p.P50, p.P95 = new(percentile(se.recent, 50)), new(percentile(se.recent, 95))
			se.recent.Reset()
		}
		se.timeline, se.recentErrors = append(se.timeline, p), 0
	}
}

func percentile(h *hdrhistogram.Histogram, p float64) float64 {
	return float64(h.ValueAtPercentile(p)) / 1000
}

func (r *Recorder) target() Target {
	t := Target{Name: r.name, Rounds: r.series[0].rounds, ShareNote: r.shareNote}
	var busy float64
	for _, se := range r.series {
		busy += se.processSeconds
	}
	if busy == 0 {
		t.ShareNote = cmp.Or(t.ShareNote, "no statement was seen at work on the server; make duration longer")
	}
	for _, se := range r.series {
		out := Workload{
			Name: se.w.Name, Completed: se.completed, Unfinished: se.unfinished, Errors: se.errors,
			Throughput:    float64(se.completed) / se.atWork.Seconds(),
			ErrorMessages: slices.Clone(se.messages), Timeline: se.timeline,
		}
		slices.SortStableFunc(out.ErrorMessages, func(a, b ErrorCount) int { return cmp.Compare(b.Count, a.Count) })
		if h := se.all; h.TotalCount() > 0 {
			out.Latency = &Latency{h.Mean() / 1000, percentile(h, 50), percentile(h, 95), percentile(h, 99), percentile(h, 100)}
		}
		if t.ShareNote == "" {
			out.Share = new(100 * se.processSeconds / busy)
			out.Processes = new(se.processSeconds / (float64(se.rounds) * r.s.Duration.Seconds()))
		}
		t.Workloads = append(t.Workloads, out)
	}
	return t
}

// New builds the report of the rounds that have ended, and judges it. The first recorder must have had the most.
func New(s *scenario.Scenario, started time.Time, recorders []*Recorder) *Report {
	r := &Report{Scenario: s.Name, Started: started.Truncate(time.Second), Rounds: s.Rounds, RoundSeconds: s.Duration.Seconds()}
	for _, rec := range recorders {
		if rec.ended.Rounds > 0 {
			r.Targets = append(r.Targets, rec.ended)
		}
	}
	for i := range r.Targets[0].Workloads[0].Timeline {
		r.Seconds = append(r.Seconds, (time.Duration(i+1) * interval(s)).Round(time.Millisecond).Seconds())
	}
	r.judge(s.Thresholds)
	return r
}
