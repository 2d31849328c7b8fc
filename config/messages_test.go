package config_test

import (
	"errors"
	"strings"
	"testing"

	"pglanes/config"
)

func TestSuggestNamesEveryNearestWord(t *testing.T) {
	known := []string{"p99", "p50", "p95", "target"}
	for word, want := range map[string]string{
		"p90":    `did you mean "p50" or "p95" or "p99"?`,
		"traget": `did you mean "target"?`,
		"x":      "use one of: p50, p95, p99, target",
	} {
		if got := config.Suggest(word, known); got != want {
			t.Errorf("%s: got %s", word, got)
		}
	}
}

func TestABackslashInDoubleQuotesGetsAHint(t *testing.T) {
	_, err := config.DecodeText[struct{}]("f.toml", `sql = "\set x 1"`)
	if err == nil || !strings.Contains(err.Error(), "single quotes") {
		t.Errorf("got %v", err)
	}
}

func TestConnectErrorGivesEachReasonOnce(t *testing.T) {
	const noTLS = "\n\th: tls error: server refused TLS connection"
	for text, want := range map[string]string{
		"failed:" + noTLS + "\n\th: wrong password": "failed:\n\th: wrong password",
		"failed:\n\th: refused\n\th: refused":       "failed:\n\th: refused",
		"failed:\n\tg: refused" + noTLS:             "failed:\n\tg: refused" + noTLS,
	} {
		cause := errors.New(text)
		if err := config.ConnectError(cause); err.Error() != want || !errors.Is(err, cause) {
			t.Errorf("%q became %q", text, err)
		}
	}
}
