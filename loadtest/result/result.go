// Package result collects what a load test or a simulation measures, and judges it
// against the scenario's thresholds. Its types are also the JSON report.
package result

import "time"

// Report is the outcome of a scenario. Times are in milliseconds unless named otherwise.
type Report struct {
	Scenario  string    `json:"scenario"`
	Simulated bool      `json:"simulated"`
	Started   time.Time `json:"started"`
	Rounds    int       `json:"rounds"`
	// RoundSeconds is the measured length of one round on one target.
	RoundSeconds float64 `json:"round_seconds"`
	// Seconds are the times at which the timelines' intervals end. Rounds follow one another.
	Seconds []float64 `json:"seconds"`
	Targets []Target  `json:"targets"`
	Checks  []Check   `json:"checks"`
	Passed  bool      `json:"passed"`
	// Stopped says why the test ended before all its turns had.
	Stopped string `json:"stopped,omitempty"`
	// Setting says what a simulation assumed.
	Setting string `json:"setting,omitempty"`
}

// Stop marks the report of a test that ended early, which cannot pass.
func (r *Report) Stop(reason string) { r.Stopped, r.Passed = reason, false }

// Target is how the workloads fared on one target.
type Target struct {
	Name string `json:"name"`
	// Rounds is how many its figures cover.
	Rounds int `json:"rounds"`
	// ShareNote says why shares could not be measured.
	ShareNote string     `json:"share_note,omitempty"`
	Workloads []Workload `json:"workloads"`
}

// Workload is one workload's figures on one target, over all rounds.
type Workload struct {
	Name      string `json:"name"`
	Completed int64  `json:"completed"`
	// Unfinished statements were due, and had no answer when their round ended.
	Unfinished int64 `json:"unfinished"`
	Errors     int64 `json:"errors"`
	// Throughput is completed statements a second, from the workload's start to its stop, or to its last answer if that is later.
	Throughput float64 `json:"throughput"`
	// Latency covers completed statements, and unfinished ones at their age. It is nil with neither.
	Latency *Latency `json:"latency_ms"`
	// Share is the workload's percentage of the server's busy process time; nil if not known.
	Share *float64 `json:"share"`
	// Processes is the mean number of server processes that worked for it.
	Processes     *float64     `json:"processes"`
	ErrorMessages []ErrorCount `json:"error_messages"`
	Timeline      []Point      `json:"timeline"`
}

// Latency is counted from when a statement was due.
type Latency struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// ErrorCount is how often one error happened. Message is the first of those that differ only in what they quote.
type ErrorCount struct {
	Message string `json:"message"`
	Count   int64  `json:"count"`
}

// Point describes the statements that ended in one interval.
type Point struct {
	Throughput float64  `json:"throughput"`
	Errors     int64    `json:"errors"`
	P50        *float64 `json:"p50_ms"`
	P95        *float64 `json:"p95_ms"`
}

// Find returns a workload's figures on a target, or nil.
func (r *Report) Find(target, workload string) *Workload {
	for _, t := range r.Targets {
		for i := range t.Workloads {
			if t.Name == target && t.Workloads[i].Name == workload {
				return &t.Workloads[i]
			}
		}
	}
	return nil
}
