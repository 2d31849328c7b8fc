package intake

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"pglanes/loader/catalog"
	"pglanes/loader/input"
	"pglanes/loader/plan"
	"pglanes/loader/route"
	"pglanes/loader/spool"
	"pglanes/loader/value"
)

// converter turns records into spool entries. It shares nothing that changes,
// and holds its output until the batch commits it.
type converter struct {
	batch   *Batch
	working sync.WaitGroup
	// lastChance means that stubs have been inserted, so that a miss is final.
	lastChance bool

	bound   *binding
	scanner input.Scanner
	parser  value.Parser
	row     []value.Value
	natural []value.Value
	scratch []byte

	// unsure means that the row in hand has a key that a dry run cannot look up; unresolved counts those rows.
	unsure     bool
	unresolved int64

	read     int64
	pieces   []piece // by route.Target.ID
	spare    []byte  // the buffer of a piece that has fallen out of use
	keys     [keyBuckets][]byte
	late     []byte
	misses   []miss
	highest  []highest
	problems []*Problem
	failure  error
}

type piece struct {
	node    *catalog.Node
	entries []byte
	rows    int64
	digest  [2]uint64
}

type miss struct {
	lookup *Lookup
	key    string
	values []string
}

type highest struct {
	place int
	value int64
}

func (b *Batch) newConverter() *converter {
	c := &converter{batch: b, row: make([]value.Value, len(b.Columns))}
	for i, column := range b.Columns {
		c.row[i] = b.Constants[column.Name]
		if column.Sequence != "" && column.Type().Kind.IsInt() {
			c.highest = append(c.highest, highest{place: i})
		}
	}
	return c
}

func (c *converter) reset() {
	for i := range c.pieces {
		p := &c.pieces[i]
		// Sorted input fills one piece after another; their buffers must not add up.
		if p.rows == 0 && p.entries != nil {
			c.spare, p.entries = p.entries, nil
		}
		*p = piece{entries: p.entries[:0]}
	}
	for i := range c.keys {
		c.keys[i] = c.keys[i][:0]
	}
	c.read, c.unresolved, c.late, c.misses, c.problems = 0, 0, c.late[:0], nil, nil
}

func (c *converter) convert(bound *binding, data []byte, line int64) {
	if c.bound != bound {
		c.bound, c.parser = bound, value.Parser{Options: bound.values}
	}
	s, dialect := &c.scanner, bound.Layout.Dialect
	for s.Reset(dialect, data, line); c.failure == nil && s.Next(); {
		if !bound.Exact && s.Blank(dialect) {
			continue
		}
		c.read++
		origin := spool.At(bound.number, s.Line)
		if p := c.record(origin); p != nil {
			p.Origin, p.Record = origin, string(s.Raw)
			c.problems = append(c.problems, p)
		}
	}
}

func (c *converter) record(origin spool.Origin) *Problem {
	if p := c.checkShape(); p != nil {
		return p
	}
	for i := range c.bound.fields {
		f := &c.bound.fields[i]
		if f.place >= 0 {
			if p := c.parse(f, &c.row[f.place]); p != nil {
				return p
			}
		} else if text := c.scanner.Fields[f.field].Bytes; len(bytes.TrimSpace(text)) > 0 {
			return &Problem{Problem: fmt.Sprintf(`field %d holds %.40q, but has no name in the header; name it, or set ignore = [""]`, f.field+1, text)}
		}
	}
	missesBefore := len(c.misses)
	c.unsure = false
	for i := range c.bound.lookups {
		if p := c.lookUp(&c.bound.lookups[i]); p != nil {
			c.misses = c.misses[:missesBefore]
			return p
		}
	}
	if len(c.misses) > missesBefore {
		c.late = spool.Append(c.late, origin, nil, c.scanner.Raw)
		return nil
	}
	if c.unsure {
		c.unresolved++
	}
	return c.emit(origin)
}

func (c *converter) checkShape() *Problem {
	r, layout := &c.scanner.Record, &c.bound.Layout
	if r.Err != nil {
		return &Problem{Problem: r.Err.Error()}
	}
	if n := len(r.Fields); n != c.bound.width {
		return &Problem{Problem: fmt.Sprintf("the row should have %d fields separated by %q, but has %d", c.bound.width, layout.Delimiter, n)}
	}
	if c.bound.width > 1 && bytes.Equal(bytes.TrimPrefix(r.Raw, []byte("\ufeff")), layout.Header) {
		return &Problem{Problem: "the header is repeated, as when files are joined"}
	}
	return nil
}

func (c *converter) parse(f *fieldBinding, into *value.Value) *Problem {
	field := &c.scanner.Fields[f.field]
	if f.typ.Kind.IsInt() && c.batch.Entry.Null == nil {
		if n, ok := value.PlainInt(f.typ.Kind, field.Bytes); ok {
			into.Null, into.Int = false, n
			return nil
		}
	}
	text, typed := field.Bytes, f.typ.Kind != value.Text && (f.typ.Kind != value.Opaque || !c.bound.Exact && !field.Quoted)
	if typed && f.typ.Kind != value.Opaque || c.batch.Entry.Trim {
		text = value.TrimSpace(text)
	}
	// Only text can tell a quoted null marker from a bare one, or be empty.
	null := field.Null || len(text) == 0 && (typed || f.emptyIsNull)
	if typed || !field.Quoted {
		for _, marker := range c.bound.nulls {
			null = null || string(text) == marker
		}
	}
	if null && f.notNull {
		return &Problem{Column: f.name, Value: string(field.Bytes), Problem: "stands for NULL, and the column needs a value"}
	} else if null {
		*into = value.Value{Null: true}
	} else if err := c.parser.ParseInto(into, &f.typ, text); err != nil {
		return &Problem{Column: f.name, Value: string(field.Bytes), Problem: err.Error()}
	}
	return nil
}

func (c *converter) lookUp(l *lookupBinding) *Problem {
	c.natural, c.scratch = slices.Grow(c.natural[:0], len(l.fields))[:len(l.fields)], c.scratch[:0]
	null := false
	for i := range l.fields {
		if p := c.parse(&l.fields[i], &c.natural[i]); p != nil {
			return p
		}
		null = null || c.natural[i].Null
		c.scratch = value.AppendKey(c.scratch, l.fields[i].typ.Kind, c.natural[i])
	}
	at, found := l.index[string(c.scratch)]
	switch {
	case found && at != ambiguous:
		c.row[l.place] = l.surrogates[at]
	case found:
		c.failure = locate(l.problem(c.natural, "matches several rows of "+l.Table.Name.Name+"; narrow the lookup with where"),
			c.bound, c.scanner.Line)
	case l.Missing == plan.MissingDefault:
		c.row[l.place] = l.Default
	case null && !l.notNull:
		c.row[l.place] = value.Value{Null: true}
	case null:
		return &Problem{Column: strings.Join(l.Fields, ", "), Problem: "is empty, and " + l.Column.Name + " needs a value"}
	case c.batch.DryRun && !c.batch.routesBy(l.Column.Name):
		c.row[l.place], c.unsure = value.Value{Null: true}, true
	case !c.lastChance && (l.Missing == plan.MissingInsert || c.batch.DryRun):
		c.misses = append(c.misses, miss{l.Lookup, string(c.scratch), l.spell(c.natural)})
	default:
		p := l.problem(c.natural, "is not in "+l.Table.Name.Name)
		if p.Orphan, p.expected = true, l.Missing == plan.MissingReject; p.expected {
			return p
		}
		p.Problem += "; lookups." + l.Column.Name + ".missing says what to do then"
		c.failure = locate(p, c.bound, c.scanner.Line)
	}
	return nil
}

func (c *converter) emit(origin spool.Origin) *Problem {
	b := c.batch
	id, node := 0, b.Table.Node
	if c.failure != nil {
		return nil
	}
	if b.router != nil {
		target, err := b.router.Route(c.row)
		if err != nil {
			if m, ok := errors.AsType[*route.Misfit](err); ok {
				return &Problem{Column: m.Column, Value: m.Value, Problem: m.Problem, expected: m.Archived}
			}
			c.failure = err
			return nil
		}
		id, node = target.ID, target.Node
	}
	for len(c.pieces) <= id {
		c.pieces = append(c.pieces, piece{})
	}
	c.scratch = b.Codec.AppendRow(c.scratch[:0], c.row)
	var raw []byte
	if b.rejectBudget() > 0 {
		raw = c.scanner.Raw
	}
	p, hash := &c.pieces[id], xxh3.Hash128(c.scratch)
	if p.entries == nil {
		p.entries, c.spare = c.spare, nil
	}
	p.node, p.entries, p.rows = node, spool.Append(p.entries, origin, c.scratch, raw), p.rows+1
	p.digest[0] += hash.Hi
	p.digest[1] += hash.Lo
	for i, h := range c.highest {
		c.highest[i].value = max(h.value, c.row[h.place].Int)
	}
	c.emitKey(origin)
	return nil
}

func (c *converter) emitKey(origin spool.Origin) {
	key := c.scratch[:0]
	for _, at := range c.batch.keyPlaces {
		if c.row[at].Null {
			return
		}
		key = value.AppendKey(key, c.batch.Codec.Kind(at), c.row[at])
	}
	if len(key) > 0 {
		bucket := &c.keys[xxh3.Hash(key)%keyBuckets]
		*bucket = spool.Append(*bucket, origin, key, nil)
	}
}
