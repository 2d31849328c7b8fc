package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"pglanes/loader/catalog"
	"pglanes/loader/db"
	"pglanes/loader/stage"
	"pglanes/loader/state"
)

// Swap is a staged partition, and what the leaf that it replaces held when the load began.
type Swap struct {
	*stage.Partition
	Before catalog.Fingerprint
	// Replacing means that the leaf's rows were meant to go. Otherwise it was chosen for being empty.
	Replacing bool
	// Namer names the indexes of a partition that is new.
	Namer catalog.Namer
}

// Exchange puts a staged partition in its leaf's place when the transaction commits.
func (tx *Tx) Exchange(table *catalog.Table, s Swap) {
	n, w := s.Node, &tx.window
	w.lockAround(n.Parent, s.Shape.ForeignKeys)
	w.parts.add(s.Name, true)
	change := &state.PartitionChange{Name: n.Name, Parent: n.Parent.Name, Bound: n.Bound, Constraint: n.Constraint, Added: string(s.Fingerprint)}
	if n.OID != 0 {
		w.parts.add(n.Name, true)
		w.hold.add(n.Name, true)
		if s.Replacing {
			w.checks = append(w.checks, refuseIf(differs(n.Name, s.Before), codeRefused, Written(n.Name.Name)))
		} else {
			w.checks = append(w.checks, refuseIf(differs(n.Name, catalog.Empty), codeFilled, n.Name.Name))
		}
		change.Moves, change.Removed = keep(n, s.Shape)
		w.detach, w.work = append(w.detach, detachSQL(change)), append(w.work, moveSQL(change.Moves)...)
		tx.Record(tx.run.KeptSQL(*change.Removed, n.Name.SQL()))
	}
	w.work = append(w.work, moveSQL(s.arrival())...)
	if s.Shape.Owner != "" {
		w.work = append(w.work, fmt.Sprintf("ALTER TABLE %s OWNER TO %s", n.Name.SQL(), db.Ident(s.Shape.Owner)))
	}
	w.work = append(w.work, attachSQL(change)...)
	tx.Record(state.GoneSQL(s.Name))
	tx.partitions = append(tx.partitions, state.Change{Table: table.Name, Partition: change})
}

// lockAround locks what adding or removing a partition of parent does.
func (w *window) lockAround(parent *catalog.Node, keys []catalog.ForeignKey) {
	path := parent.Path()
	w.entries.add(path[len(path)-1].Name, true)
	for _, level := range slices.Backward(path[:len(path)-1]) {
		w.parts.add(level.Name, true)
	}
	if fallback := parent.Default(); fallback != nil {
		w.parts.add(fallback.Name, false)
	}
	w.lockTargets(keys)
}

// lockTargets locks the dimensions, since a foreign key's triggers on them come and go with its table.
func (w *window) lockTargets(keys []catalog.ForeignKey) {
	for _, k := range keys {
		if k.Lockable {
			w.entries.add(k.Target, false)
		}
	}
}

func detachSQL(c *state.PartitionChange) string {
	return fmt.Sprintf("ALTER TABLE %s DETACH PARTITION %s", c.Parent.SQL(), c.Name.SQL())
}

func attachSQL(c *state.PartitionChange) []string {
	return []string{
		fmt.Sprintf("ALTER TABLE %s ATTACH PARTITION %s %s", c.Parent.SQL(), c.Name.SQL(), c.Bound),
		fmt.Sprintf("ALTER TABLE %s DROP CONSTRAINT %s", c.Name.SQL(), stage.Bounds),
	}
}

// arrival moves a staged table, with its indexes and statistics, to the leaf's names.
func (s Swap) arrival() []state.Move {
	final := s.Node.Name
	moves := relocate("TABLE", final, s.Name)
	for i, index := range s.Shape.Indexes {
		name := index.Name
		if s.Node.OID == 0 {
			name = s.Namer(final.Name, indexSuffix(index))
		}
		moves = slices.Insert(moves, 0, rename("INDEX", db.Name{Schema: final.Schema, Name: name}, s.IndexName(i).Name))
	}
	for i, statistics := range s.Shape.Statistics {
		moves = append(moves, relocate("STATISTICS", statistics.Name, s.StatisticsName(i))...)
	}
	return reversed(moves)
}

// indexSuffix follows the server's way of naming.
func indexSuffix(index catalog.Index) string {
	if index.Constraint == "PRIMARY KEY" {
		return "_pkey"
	}
	columns := db.Fit(strings.Join(slices.DeleteFunc(slices.Clone(index.Columns), func(c string) bool { return c == "" }), "_"), strings.Repeat(" ", 39))
	if columns = strings.TrimSpace(columns); columns == "" {
		columns = "expr"
	}
	if index.Constraint == "UNIQUE" {
		return "_" + columns + "_key"
	}
	return "_" + columns + "_idx"
}

// keep moves a table into the loader's schema. Its OID makes each name unique there.
func keep(n *catalog.Node, shape *catalog.Shape) (moves []state.Move, kept *db.Name) {
	keptName := func(oid uint32, name string) db.Name { return db.Own(db.Fit(name, fmt.Sprintf("_kept_%d", oid))) }
	for _, index := range shape.Indexes {
		moves = append(moves, rename("INDEX", db.Name{Schema: n.Name.Schema, Name: index.Name}, keptName(index.OID, index.Name).Name))
	}
	for _, statistics := range shape.Statistics {
		moves = append(moves, relocate("STATISTICS", statistics.Name, keptName(statistics.OID, statistics.Name.Name))...)
	}
	kept = new(keptName(n.OID, n.Name.Name))
	return append(moves, relocate("TABLE", n.Name, *kept)...), kept
}

func rename(kind string, from db.Name, to string) state.Move {
	return state.Move{Kind: kind, From: from, To: db.Name{Schema: from.Schema, Name: to}}
}

// relocate renames first, so the new name must be free in both schemas.
func relocate(kind string, from, to db.Name) []state.Move {
	renamed := rename(kind, from, to.Name)
	return []state.Move{renamed, {Kind: kind, From: renamed.To, To: to}}
}

func reversed(moves []state.Move) []state.Move {
	var back []state.Move
	for _, m := range slices.Backward(moves) {
		back = append(back, state.Move{Kind: m.Kind, From: m.To, To: m.From})
	}
	return back
}

func moveSQL(moves []state.Move) []string {
	var script []string
	for _, m := range moves {
		if m.From.Schema != m.To.Schema {
			script = append(script, fmt.Sprintf("ALTER %s %s SET SCHEMA %s", m.Kind, m.From.SQL(), db.Ident(m.To.Schema)))
		} else if m.From != m.To {
			script = append(script, fmt.Sprintf("ALTER %s %s RENAME TO %s", m.Kind, m.From.SQL(), db.Ident(m.To.Name)))
		}
	}
	return script
}

// Create makes an empty partition, with its sub-partitions, when the transaction commits.
func (tx *Tx) Create(table *catalog.Table, n *catalog.Node, owner string) {
	w := &tx.window
	w.lockAround(n.Parent, nil)
	for _, each := range n.All() {
		create := fmt.Sprintf("CREATE TABLE %s PARTITION OF %s %s", each.Name.SQL(), each.Parent.Name.SQL(), each.Bound)
		if !each.IsLeaf() {
			create += " PARTITION BY " + each.KeyDefinition
		}
		if w.work = append(w.work, create); owner != "" {
			w.work = append(w.work, fmt.Sprintf("ALTER TABLE %s OWNER TO %s", each.Name.SQL(), db.Ident(owner)))
		}
	}
	tx.partitions = append(tx.partitions, state.Change{Table: table.Name,
		Partition: &state.PartitionChange{Name: n.Name, Parent: n.Parent.Name, Bound: n.Bound, Added: string(catalog.Empty)}})
}

// Retire detaches a partition when the transaction commits. It goes to the archive
// schema, or without one is kept for undo, and dropped when that expires.
func (tx *Tx) Retire(ctx context.Context, table *catalog.Table, n *catalog.Node, archive string) error {
	change := &state.PartitionChange{Name: n.Name, Parent: n.Parent.Name, Bound: n.Bound, Constraint: n.Constraint}
	for _, each := range slices.Backward(n.All()) {
		shape, err := catalog.ReadShape(ctx, tx.conn, each.OID)
		if err != nil {
			return err
		}
		moves, removed := keep(each, shape)
		if archive == "" {
			tx.Record(tx.run.KeptSQL(*removed, each.Name.SQL()))
		} else if moves, removed, err = archiveMoves(ctx, tx.conn, each, shape, archive); err != nil {
			return err
		}
		change.Moves, change.Removed = append(change.Moves, moves...), removed
	}
	w := &tx.window
	w.lockAround(n.Parent, table.ForeignKeys)
	w.parts.add(n.Name, false)
	w.work = slices.Concat(w.work, []string{detachSQL(change)}, moveSQL(change.Moves))
	tx.partitions = append(tx.partitions, state.Change{Table: table.Name, Partition: change})
	return nil
}

// archiveMoves keeps names, but for those that an earlier partition of the same range has in the archive.
func archiveMoves(ctx context.Context, conn *pgx.Conn, n *catalog.Node, shape *catalog.Shape, archive string) ([]state.Move, *db.Name, error) {
	free, err := catalog.TakenNames(ctx, conn, archive)
	if err != nil {
		return nil, nil, err
	}
	var moves []state.Move
	for _, index := range shape.Indexes {
		moves = append(moves, rename("INDEX", db.Name{Schema: n.Name.Schema, Name: index.Name}, free(index.Name, "")))
	}
	archived := db.Name{Schema: archive, Name: free(n.Name.Name, "")}
	return append(moves, relocate("TABLE", n.Name, archived)...), &archived, nil
}
