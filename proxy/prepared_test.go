package proxy

import (
	"reflect"
	"testing"

	"pglanes/config"
	"pglanes/proxy/sqltext"
	"pglanes/rm"
)

func TestAStatementParsedAgainOwesNothingToTheLastOne(t *testing.T) {
	tagged, err := config.Parse("tags.toml", `
server = { url = "postgres://127.0.0.1/postgres" }
groups.etl = {}
rules = [{ tags = { app = "dbt" }, group = "etl" }]`)
	if err != nil {
		t.Fatal(err)
	}
	type parse struct {
		text, types string
		view        view
		cut         bool
	}
	var parses []parse
	for _, text := range []string{"", "select 1", "select 2", `select '\'; commit --'`, "select 1 /*app='dbt'*/"} {
		parses = append(parses,
			parse{text: text, view: view{policy: &rm.Policy{}}},
			parse{text: text, view: view{policy: &rm.Policy{}}, cut: true},
			parse{text: text, view: view{policy: &rm.Policy{}}, types: "\x00\x00"},
			parse{text: text, view: view{policy: &rm.Policy{}, dialect: sqltext.Dialect{BackslashEscapes: true}}},
			parse{text: text, view: view{policy: tagged.Policy}})
	}
	type reading struct {
		text, types string
		values      uint64
		parts       int
		tags        map[string]string
		opaque      bool
	}
	read := func(p *prepared, m parse) reading {
		if p.keep([]byte(m.text), []byte(m.types), m.view); m.cut {
			p.cutShort()
		}
		return reading{string(p.text), string(p.types), p.script.Values, len(p.script.Statements), p.tags, p.opaque}
	}
	for _, first := range parses {
		for _, second := range parses {
			var reused, fresh prepared
			read(&reused, first)
			if got, want := read(&reused, second), read(&fresh, second); !reflect.DeepEqual(got, want) {
				t.Errorf("after %+v: got %+v, want %+v", first, got, want)
			}
		}
	}
}
