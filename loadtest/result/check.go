package result

import (
	"slices"
	"time"

	"pglanes/loadtest/scenario"
)

// Check is one limit applied to one workload on one target.
type Check struct {
	Target   string  `json:"target"`
	Workload string  `json:"workload"`
	Key      string  `json:"key"` // as in the scenario, such as p95
	Limit    float64 `json:"limit"`
	// Measured is nil if there is no such figure, which fails the check.
	Measured *float64 `json:"measured"`
	Passed   bool     `json:"passed"`
}

func (r *Report) judge(thresholds []scenario.Threshold) {
	r.Checks = []Check{}
	for _, t := range r.Targets {
		for _, w := range t.Workloads {
			j := judge{target: t.Name, w: w}
			for _, th := range thresholds {
				if (th.Target == "" || th.Target == t.Name) && (th.Workload == "" || th.Workload == w.Name) {
					j.apply(th)
				}
			}
			// The other figures leave errors out, so they prove nothing unless the scenario expects some.
			if w.Errors > 0 && (w.Completed == 0 || len(j.checks) > 0) && !slices.ContainsFunc(j.checks, func(c Check) bool { return c.Key == "max_errors" }) {
				j.apply(scenario.Threshold{MaxErrors: new(int64(0))})
			}
			r.Checks = append(r.Checks, j.checks...)
		}
	}
	r.Passed = !slices.ContainsFunc(r.Checks, func(c Check) bool { return !c.Passed })
}

// judge checks one workload on one target.
type judge struct {
	target string
	w      Workload
	checks []Check
}

func (j *judge) apply(th scenario.Threshold) {
	var p50, p95, p99, longest *float64
	// With nothing completed, a latency is only the time until the round ended.
	if l := j.w.Latency; j.w.Completed > 0 {
		p50, p95, p99, longest = &l.P50, &l.P95, &l.P99, &l.Max
	}
	j.check("p50", milliseconds(th.P50), p50, atMost)
	j.check("p95", milliseconds(th.P95), p95, atMost)
	j.check("p99", milliseconds(th.P99), p99, atMost)
	j.check("max", milliseconds(th.Max), longest, atMost)
	j.check("min_throughput", th.MinThroughput, &j.w.Throughput, atLeast)
	j.check("min_share", th.MinShare, j.w.Share, atLeast)
	j.check("max_share", th.MaxShare, j.w.Share, atMost)
	if th.MaxErrors != nil {
		j.check("max_errors", new(float64(*th.MaxErrors)), new(float64(j.w.Errors)), atMost)
	}
}

func (j *judge) check(key string, limit, measured *float64, holds func(measured, limit float64) bool) {
	if limit != nil {
		j.checks = append(j.checks, Check{j.target, j.w.Name, key, *limit, measured, measured != nil && holds(*measured, *limit)})
	}
}

func atMost(measured, limit float64) bool  { return measured <= limit }
func atLeast(measured, limit float64) bool { return measured >= limit }

func milliseconds(d *time.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(d.Seconds() * 1000)
}
