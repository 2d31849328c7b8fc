// Package route finds the partition that a row belongs in, as the server would.
//
// COPY FREEZE works only on a leaf, so rows are routed here. Every staged table
// has its partition's constraint, so a mistake would fail and not misplace a row.
package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"pglanes/loader/catalog"
	"pglanes/loader/value"
)

// ErrServerOnly means that only the server can route the table's rows: the key
// is an expression, compares in a way of its own, or is not in the input.
var ErrServerOnly = errors.New("only the server can tell its rows' partitions")

// Growth says how missing partitions are made.
type Growth struct {
	Interval string // day, week, month, quarter or year; "" makes none
	Zone     *time.Location
	Namer    catalog.Namer
	// Archived, which may be nil, returns where retention has put the partition of a name and an end, or "".
	Archived func(name string, end time.Time) string
}

// Router routes rows. It is safe for concurrent use, and adds the partitions
// that it makes up to the table's tree.
type Router struct {
	columns []catalog.Column
	growth  Growth
	root    *Target

	mu      sync.Mutex
	targets int
	grown   int
}

// Target is a node of the table, ready for routing.
type Target struct {
	*catalog.Node
	// ID is a small number that no other target of the router has.
	ID int

	key      []int // places in the row
	kinds    []value.Kind
	grows    bool
	fallback *Target
	spans    atomic.Pointer[[]span] // sorted; replaced whole when one is added
	listed   map[string]*Target
	hashed   []remainder
}

// span is a range partition.
type span struct {
	from, to []int64
	target   *Target
}

type remainder struct {
	modulus, remainder uint64
	target             *Target
}

// New returns a router for rows that have these columns.
func New(table *catalog.Node, columns []catalog.Column, growth Growth) (*Router, error) {
	r := &Router{columns: columns, growth: growth}
	var err error
	r.root, err = r.compile(table, growth.Interval != "")
	return r, err
}

func (r *Router) compile(n *catalog.Node, mayGrow bool) (*Target, error) {
	t := &Target{Node: n, ID: r.targets, listed: map[string]*Target{}}
	if r.targets++; n.IsLeaf() {
		return t, nil
	}
	for _, name := range n.KeyColumns {
		i := slices.IndexFunc(r.columns, func(c catalog.Column) bool { return c.Name == name })
		if i < 0 || !n.PlainKey || !routable(n.Strategy, r.columns[i]) {
			return nil, ErrServerOnly
		}
		t.key, t.kinds = append(t.key, i), append(t.kinds, r.columns[i].Type().Kind)
	}
	t.grows = mayGrow && CanGrow(n, r.columns)
	var spans []span
	for _, child := range n.Children {
		target, err := r.compile(child, mayGrow && !t.grows)
		if err != nil {
			return nil, err
		}
		switch {
		case child.IsDefault():
			t.fallback = target
		case n.Strategy == catalog.Range:
			s := span{target: target}
			s.from, s.to, err = rangeBound(child.Bound, t.kinds)
			spans = append(spans, s)
		case n.Strategy == catalog.List:
			err = t.addListed(target, r.columns[t.key[0]].Type())
		default:
			h := remainder{target: target}
			_, err = fmt.Sscanf(child.Bound, "FOR VALUES WITH (modulus %d, remainder %d)", &h.modulus, &h.remainder)
			t.hashed = append(t.hashed, h)
		}
		if err != nil {
			return nil, ErrServerOnly
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return slices.Compare(a.from, b.from) })
	t.spans.Store(&spans)
	return t, nil
}

func routable(strategy string, c catalog.Column) bool {
	switch kind := c.Type().Kind; {
	case kind.IsInt() || kind.IsTime():
		return true
	case strategy == catalog.Range:
		return false
	case kind == value.Text:
		return c.Bytewise
	default:
		return kind == value.UUID || strategy == catalog.List && (kind == value.Bool || c.BaseType == "enum")
	}
}

// Misfit is the error for a row that no partition takes.
type Misfit struct {
	Column, Value, Problem string
	// Archived means that the row's partition has been retired.
	Archived bool
}

func (m *Misfit) Error() string { return m.Column + " " + m.Value + " " + m.Problem }

// Route returns a row's leaf.
func (r *Router) Route(row []value.Value) (*Target, error) {
	t := r.root
	for !t.IsLeaf() {
		next := t.child(row)
		if next == nil && t.grows && !row[t.key[0]].Null {
			var err error
			if next, err = r.grow(t, row); err != nil {
				return nil, err
			}
		}
		if next == nil {
			if next = t.fallback; next == nil {
				return nil, t.misfit(row, "fits no partition of "+t.Name.Name+"; create one, or set partition_interval")
			}
		}
		t = next
	}
	return t, nil
}

func (t *Target) misfit(row []value.Value, problem string) *Misfit {
	values := make([]string, len(t.key))
	for i, at := range t.key {
		values[i] = value.String(t.kinds[i], row[at])
	}
	return &Misfit{strings.Join(t.KeyColumns, ", "), strings.Join(values, ", "), problem, false}
}

func (t *Target) child(row []value.Value) *Target {
	switch t.Strategy {
	case catalog.Range:
		key := make([]int64, 0, 4)
		for _, at := range t.key {
			if row[at].Null {
				return nil
			}
			key = append(key, row[at].Int)
		}
		spans := *t.spans.Load()
		if i := startingAfter(spans, key); i > 0 && before(key, spans[i-1].to) {
			return spans[i-1].target
		}
	case catalog.List:
		return t.listed[string(value.AppendKey(make([]byte, 0, 64), t.kinds[0], row[t.key[0]]))]
	default:
		var hash uint64
		for i, at := range t.key {
			if !row[at].Null {
				hash = combine(hash, hashValue(t.kinds[i], row[at]))
			}
		}
		for _, h := range t.hashed {
			if hash%h.modulus == h.remainder {
				return h.target
			}
		}
	}
	return nil
}

// startingAfter returns the place of the first span that starts after key.
func startingAfter(spans []span, key []int64) int {
	low, high := 0, len(spans)
	for low < high {
		if middle := (low + high) / 2; before(key, spans[middle].from) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// before orders keys as slices.Compare does. The first column nearly always decides, with no call.
func before(key, bound []int64) bool {
	return key[0] < bound[0] || key[0] == bound[0] && slices.Compare(key, bound) < 0
}
