package result

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pglanes/loadtest/scenario"
)

const ms = time.Millisecond

func twoWorkloads(thresholds ...scenario.Threshold) *scenario.Scenario {
	return &scenario.Scenario{
		Warmup: time.Second, Duration: 2 * time.Second, Rounds: 2, Thresholds: thresholds,
		Workloads: []*scenario.Workload{{Name: "a", Stop: 2 * time.Second}, {Name: "b", Stop: 2 * time.Second}},
	}
}

// record gives a, in each round, latencies of 1 to 98 ms and two statements that never end. b only fails.
func record(s *scenario.Scenario) *Report {
	rec := NewRecorder(s, "x")
	a, b := rec.Workload(0), rec.Workload(1)
	for range s.Rounds {
		a.Record(0, 900*ms, "") // in the warm-up
		for i := range 98 {
			a.Record(time.Second, time.Second+time.Duration(i+1)*ms, "")
			b.Record(2*time.Second, 2*time.Second, fmt.Sprint("error ", i))
		}
		a.Record(time.Second, time.Hour, "cancelled")
		a.Record(time.Second, 3*time.Second, "")
		a.Busy(3)
		b.Busy(1)
		rec.EndRound()
	}
	return New(s, time.Now(), []*Recorder{rec})
}

func TestFigures(t *testing.T) {
	r := record(twoWorkloads())
	a, b := r.Find("x", "a"), r.Find("x", "b")
	for name, c := range map[string][2]float64{
		"completed":      {float64(a.Completed), 196},
		"unfinished":     {float64(a.Unfinished), 4},
		"errors":         {float64(a.Errors), 0},
		"throughput":     {a.Throughput, 49},
		"p50":            {a.Latency.P50, 50},
		"p95":            {a.Latency.P95, 95},
		"p99":            {a.Latency.P99, 2000},
		"share":          {*a.Share, 75},
		"processes":      {*a.Processes, 1.5},
		"points":         {float64(len(a.Timeline)), 4},
		"third point":    {a.Timeline[2].Throughput, 98},
		"fourth point":   {a.Timeline[3].Throughput, 0},
		"b's errors":     {float64(b.Timeline[3].Errors), 98},
		"messages":       {float64(len(b.ErrorMessages)), 11},
		"other messages": {float64(b.ErrorMessages[0].Count), 176},
	} {
		if math.Abs(c[0]-c[1]) > c[1]/500 {
			t.Errorf("%s = %v, want %v", name, c[0], c[1])
		}
	}
}

func TestABacklogDoesNotRaiseTheThroughput(t *testing.T) {
	s := &scenario.Scenario{Duration: time.Minute, Workloads: []*scenario.Workload{{Name: "a", Start: time.Second, Stop: 2 * time.Second}}}
	rec := NewRecorder(s, "x")
	for range 2 {
		for i := range 100 { // all due before the stop, and served at 10 a second
			rec.Workload(0).Record(time.Second, time.Second+time.Duration(i+1)*100*ms, "")
		}
		rec.EndRound()
	}
	if got := New(s, time.Now(), []*Recorder{rec}).Find("x", "a").Throughput; got != 10 {
		t.Errorf("throughput %v, want 10", got)
	}
}

func TestVerdict(t *testing.T) {
	expected := scenario.Threshold{Workload: "b", MaxErrors: new(int64(500))}
	for name, c := range map[string]struct {
		threshold scenario.Threshold
		passes    bool
	}{
		"met":                  {scenario.Threshold{Workload: "a", P95: new(96 * ms), MinThroughput: new(49.0), MinShare: new(75.0), MaxShare: new(75.0)}, true},
		"another target's":     {scenario.Threshold{Target: "y", P50: new(ms)}, true},
		"unfinished count":     {scenario.Threshold{Workload: "a", P99: new(time.Second)}, false},
		"one that hung":        {scenario.Threshold{Workload: "a", Max: new(time.Second)}, false},
		"none too long":        {scenario.Threshold{Workload: "a", Max: new(3 * time.Second)}, true},
		"too slow":             {scenario.Threshold{Workload: "a", MinThroughput: new(50.0)}, false},
		"too greedy":           {scenario.Threshold{MaxShare: new(70.0)}, false},
		"no latency to check":  {scenario.Threshold{Workload: "b", P50: new(time.Hour)}, false},
		"errors over the most": {scenario.Threshold{MaxErrors: new(int64(195))}, false},
	} {
		if r := record(twoWorkloads(expected, c.threshold)); r.Passed != c.passes {
			t.Errorf("%s: %+v", name, r.Checks)
		}
	}
	if record(twoWorkloads()).Passed {
		t.Error("a workload that only failed passed")
	}
}

func TestAThresholdNeedsStatementsThatSucceed(t *testing.T) {
	for name, c := range map[string]struct {
		record func(*Series)
		passes bool
	}{
		"all well": {func(se *Series) { se.Record(time.Second, time.Second+ms, "") }, true},
		"an outage": {func(se *Series) {
			se.Record(time.Second, time.Second+ms, "")
			se.Record(time.Second, 2*time.Second, "connection refused")
		}, false},
		"a hang": {func(se *Series) { se.Record(time.Second, Never, "") }, false},
	} {
		s := twoWorkloads(scenario.Threshold{Workload: "a", P99: new(time.Minute)})
		rec := NewRecorder(s, "x")
		c.record(rec.Workload(0))
		rec.EndRound()
		if r := New(s, time.Now(), []*Recorder{rec}); r.Passed != c.passes {
			t.Errorf("%s: %+v", name, r.Checks)
		}
	}
}

func TestErrorsThatDifferInAValueCountTogether(t *testing.T) {
	s := twoWorkloads()
	rec := NewRecorder(s, "x")
	for i := range 50 {
		rec.Workload(0).Record(time.Second, time.Second, fmt.Sprintf(`invalid input: "%d"`, i))
	}
	rec.EndRound()
	if got := New(s, time.Now(), []*Recorder{rec}).Find("x", "a").ErrorMessages; len(got) != 1 || got[0] != (ErrorCount{`invalid input: "0"`, 50}) {
		t.Errorf("got %+v", got)
	}
}
