package script

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// transcript records what a script would send.
type transcript []string

func (tr *transcript) Run(st *Statement, c *Client) error {
	*tr = append(*tr, strings.TrimSpace(c.Inline(st)))
	return nil
}

func (tr *transcript) Sleep(d time.Duration) error {
	*tr = append(*tr, "sleep "+d.String())
	return nil
}

var testVariables = Variables{Numbers: map[string]float64{"scale": 10}, Choices: map[string][]string{"who": {`O'Neil\`}}}

func play(text string, times int) (transcript, error) {
	s, err := Parse(text, testVariables)
	var tr transcript
	c := NewClient(7, rand.New(rand.NewPCG(1, 2)))
	for i := 0; err == nil && i < times; i++ {
		err = c.Run(s, &tr)
	}
	return tr, err
}

func TestScripts(t *testing.T) {
	for text, want := range map[string][]string{
		"select 1":                             {"select 1"},
		"begin;\r\nselect 1;\r\n-- end\r\n":    {"begin", "select 1"},
		"/* a='b' */ select :scale,:client_id": {"/* a='b' */ select 10,7"},
		"select :who":                          {`select  E'O''Neil\\'`},
		`select 1\; select 2;`:                 {"select 1; select 2"},

		"\\set x 1 + 2 * :scale -- note\nselect :x;":             {"select 21"},
		"\\set x -(7 / 2) \\\r\n % 2\r\nselect 1-:x":             {"select 1-(-1)"},
		"\\set x greatest(1, 7 / 2.0, abs(-2))\nselect :x::text": {"select 3.5::text"},
		"\\set x RANDOM(4, 4)\nselect 1\n\\sleep :x ms":          {"select 1", "sleep 4ms"},

		`select ';', E'\';', ";", $a$;:no$a$, /* ; /* ; */ :no */ a[1:n], '12:30'`: {`select ';', E'\';', ";", $a$;:no$a$, /* ; /* ; */ :no */ a[1:n], '12:30'`},
	} {
		if got, err := play(text, 1); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"-- nothing":                    "line 1: there is no SQL",
		"select 1;\nselect :id":         "line 2: :id is not defined",
		"\nselect 'a":                   "line 2: ' is never closed",
		"select $x$ a":                  "$x$ is never closed",
		"select interval ':scale days'": "not replaced inside quotes",
		"select ':who'":                 "a text is quoted for you",
		"select :'who'":                 "write :who without quotes",
		"select 1;\n/* c */ COPY t (a) from\tStdin": "line 2: a script has no data",
		"\\shell ls\nselect 1":                      `cannot run \shell ls`,
		"select 1 as x \\gset":                      `cannot run \gset`,
		"\\set x rand(1)\nselect 1":                 "there is no function rand",
		"\\set x random(1)\nselect 1":               "random does not take 1",
		"\\set x 1 << 2\nselect 1":                  "cannot read 1 << 2",
		"\\set x :who + 1\nselect 1":                ":who is text",
		"\\set x :x\nselect 1":                      ":x is not defined",
		"\n\\set x 1 / 0\nselect 1":                 "line 2: division by zero",
		"\\set x random(2,1)\nselect 1":             "empty",
	} {
		if _, err := play(text, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// The expected frequencies of the lowest of four values follow from the formulas in pgbench's manual.
func TestDistributions(t *testing.T) {
	phi := func(z float64) float64 { return (1 + math.Erf(z/math.Sqrt2)) / 2 }
	for call, want := range map[string]float64{
		"random(1, 4)":                0.25,
		"random_exponential(1, 4, 3)": (1 - math.Exp(-0.75)) / (1 - math.Exp(-3)),
		"random_gaussian(1, 4, 2)":    (phi(-1) - phi(-2)) / (2*phi(2) - 1),
		"random_zipfian(1, 4, 2)":     1 / (1 + 1/4.0 + 1/9.0 + 1/16.0),
	} {
		tr, err := play("\\set x "+call+"\n:x", 10000)
		var counts [5]float64
		for _, text := range tr {
			n, _ := strconv.Atoi(text)
			counts[n]++
		}
		if got := counts[1] / 10000; err != nil || math.Abs(got-want) > 0.015 || counts[0] > 0 || counts[4] == 0 {
			t.Errorf("%s: counts %v, %v; want 1 with frequency %.3f", call, counts, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("\\set x random(1, 10 * :scale)\nselect :x, 'a', $$b$$ /* c */;\n\\sleep 1 ms")
	f.Fuzz(func(t *testing.T, text string) {
		if tr, err := play(text, 1); err == nil && len(tr) == 0 {
			t.Error("a valid script sent nothing")
		}
	})
}
