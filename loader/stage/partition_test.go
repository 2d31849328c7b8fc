package stage

import (
	"fmt"
	"testing"
)

func TestTheSampleIsBriefOnlyWhereAutovacuumWillFollow(t *testing.T) {
	for _, c := range []struct {
		setting    int64
		autovacuum bool
		rows, want int64
	}{
		{100, true, 1_000_000, 20}, {100, true, 30_000, 10}, {100, true, 0, 4}, {1000, true, 1_000_000, 200}, {1, true, 1_000_000, 1},
		{100, false, 0, 100},
	} {
		s := Stager{statisticsTarget: c.setting, autovacuum: c.autovacuum}
		if got := s.briefSample(c.rows); got != fmt.Sprint("SET LOCAL default_statistics_target = ", c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}
