package report

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"pglanes/loadtest/result"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/throwaway/pgtest"
)

func sample(name string) *result.Report {
	s := &scenario.Scenario{
		Name: "storm", Duration: 2 * time.Second, Rounds: 1,
		Workloads:  []*scenario.Workload{{Name: name, Stop: 2 * time.Second}},
		Thresholds: []scenario.Threshold{{P95: new(50 * time.Millisecond)}},
	}
	slow, fast := result.NewRecorder(s, "direct"), result.NewRecorder(s, "pglanes")
	slow.Workload(0).Record(0, 1500*time.Millisecond, "")
	slow.Workload(0).Record(0, 1500*time.Millisecond, name+" broke")
	slow.NoShares("hidden")
	fast.Workload(0).Record(0, 2*time.Millisecond, "")
	fast.Workload(0).Busy(1)
	slow.EndRound()
	fast.EndRound()
	return result.New(s, time.Unix(0, 0).UTC(), []*result.Recorder{slow, fast})
}

func TestTable(t *testing.T) {
	const want = `storm: 2s on each target

workload  target        p50      p95      p99  per second  done  unfinished  errors   share
bi        direct     1.50 s   1.50 s   1.50 s       0.500     1           0       1       -
          pglanes   2.00 ms  2.00 ms  2.00 ms       0.500     1           0       0  100.0%

bi on direct: 1 x bi broke
No shares for direct: hidden

FAILED  bi on direct: p95 = 50.0 ms, measured 1.50 s
FAILED  bi on direct: max_errors = 0, measured 1
ok      bi on pglanes: p95 = 50.0 ms, measured 2.00 ms
`
	var got strings.Builder
	if err := Table(&got, sample("bi")); err != nil || got.String() != want {
		t.Errorf("got %v\n%s", err, &got)
	}
}

func TestJSONHoldsEverything(t *testing.T) {
	var text bytes.Buffer
	var back result.Report
	if err := JSON(&text, sample("bi")); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text.Bytes(), &back); err != nil || !reflect.DeepEqual(&back, sample("bi")) {
		t.Errorf("got %v\n%s", err, &text)
	}
}

const markup = `</script><marquee>`

func writePage(t *testing.T) string {
	var text strings.Builder
	if err := HTML(&text, sample(markup)); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestPageIsSelfContainedAndEscaped(t *testing.T) {
	text := writePage(t)
	for _, banned := range []string{"<marquee>", " src=", " href=", "@import"} {
		if strings.Contains(text, banned) {
			t.Errorf("the page holds %q", banned)
		}
	}
	if !strings.Contains(text, "Permission is hereby granted") {
		t.Error("the page lacks uPlot's licence")
	}
}

func TestBrowserDrawsTheCharts(t *testing.T) {
	browser := pgtest.Program(t, "chromium")
	dir := t.TempDir()
	path := filepath.Join(dir, "report.html")
	if err := os.WriteFile(path, []byte(writePage(t)), 0o644); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir=" + dir, "--dump-dom", "file://" + path,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	dom, err := exec.CommandContext(t.Context(), browser, args...).Output()
	if charts := bytes.Count(dom, []byte("<canvas width=")); err != nil || charts != 2 {
		t.Errorf("%d charts were drawn, want 2: %v", charts, err)
	}
}
