package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"pglanes/loader/catalog"
	"pglanes/loader/db"
	"pglanes/loader/intake"
)

// Bounds names the constraint that lets a table be attached without a scan.
const Bounds = "pglanes_bounds"

// Partition is a staged table that can take a leaf's place.
type Partition struct {
	Node *catalog.Node
	Name db.Name
	// Shape is the leaf's, or its parent's if the leaf does not exist.
	Shape       *catalog.Shape
	Rows        int64
	Fingerprint catalog.Fingerprint
	// Reused means that an earlier run staged it.
	Reused bool
}

// IndexName is that of the staged copy of Shape.Indexes[i].
func (p *Partition) IndexName(i int) db.Name { return db.Own(p.Name.Name + "_i" + strconv.Itoa(i)) }

// StatisticsName is that of the staged copy of Shape.Statistics[i].
func (p *Partition) StatisticsName(i int) db.Name {
	return db.Own(p.Name.Name + "_s" + strconv.Itoa(i))
}

// model is the table that a leaf's staged partition is made like.
func model(leaf *catalog.Node) *catalog.Node {
	if leaf.OID == 0 {
		return leaf.Parent
	}
	return leaf
}

// ReadShapes must come before Partition is called for any of the parts.
func (s *Stager) ReadShapes(ctx context.Context, conn *pgx.Conn, parts []*intake.Part) (err error) {
	err = conn.QueryRow(ctx, "SELECT current_setting('default_statistics_target')::int8, current_setting('autovacuum')::bool").
		Scan(&s.statisticsTarget, &s.autovacuum)
	if err != nil {
		return err
	}
	var oids []uint32
	for _, part := range parts {
		oids = append(oids, model(part.Node).OID)
	}
	s.shapes, err = catalog.ReadShapes(ctx, conn, oids)
	return err
}

// Partition stages one part with its indexes, foreign keys and statistics.
func (s *Stager) Partition(ctx context.Context, conn *pgx.Conn, part *intake.Part) (p *Partition, err error) {
	p = &Partition{Node: part.Node, Shape: s.shapes[model(part.Node).OID]}
	return p, s.sifting(ctx, conn, []*intake.Part{part}, func() error {
		if err := s.chooseTable(ctx, conn, p, part); err != nil {
			return err
		}
		if !p.Reused {
			if err := s.build(ctx, conn, p, part); err != nil {
				return err
			}
		}
		return addForeignKeys(ctx, conn, p)
	})
}

// chooseTable names the staged table after all that goes into it, so that a
// table of that name, if it has all the rows, needs no building.
func (s *Stager) chooseTable(ctx context.Context, conn *pgx.Conn, p *Partition, part *intake.Part) error {
	recipe, err := json.Marshal(struct {
		Table   *catalog.Table
		Shape   *catalog.Shape
		Leaf    string
		Columns string
		Rows    [2]uint64
	}{s.Batch.Table, p.Shape, fmt.Sprint(p.Node.OID, p.Node.Name, p.Node.Bound), s.columns(), part.Digest})
	if err != nil {
		return err
	}
	p.Name, p.Reused = db.Own(fmt.Sprintf("staged_%x", xxh3.Hash128(recipe).Bytes())), false
	exists, err := db.Value[bool](ctx, conn, "SELECT to_regclass($1) IS NOT NULL", p.Name.SQL())
	if err == nil && exists && !s.Fresh && part.Whole() {
		p.Fingerprint, err = catalog.TakeFingerprint(ctx, conn, p.Name, s.ByContent)
		p.Rows = p.Fingerprint.Rows()
		p.Reused = p.Rows == part.Spooled
	}
	if exists && !p.Reused {
		p.Name = NewName("staged", s.Run)
	}
	return err
}

// build is one transaction, as COPY FREEZE needs, so a staged table is either whole or absent.
func (s *Stager) build(ctx context.Context, conn *pgx.Conn, p *Partition, part *intake.Part) (err error) {
	table, persistence := p.Name.SQL(), ""
	if p.Shape.Unlogged {
		persistence = "UNLOGGED"
	}
	borrow, restore := s.defaults(p)
	create := fmt.Sprintf(`CREATE %s TABLE %s (LIKE %s INCLUDING ALL EXCLUDING INDEXES EXCLUDING IDENTITY EXCLUDING STATISTICS,
		CONSTRAINT %s CHECK (%s))%s`, persistence, table, model(p.Node).Name.SQL(), Bounds, p.Node.Constraint, p.Shape.Storage)
	script := append([]string{begin, "SET LOCAL default_tablespace = ''", create, RevokeAll(p.Name), s.briefSample(part.Spooled)}, borrow...)
	if s.Serial { // here, since the proxy sizes the builds before it runs their Query
		script = append(script, "SET LOCAL max_parallel_maintenance_workers = 0")
	}
	if err := db.Exec(ctx, conn, script...); err != nil {
		return err
	}
	if p.Rows, err = s.copyParts(ctx, conn, p.Name, part); err != nil {
		return err
	}
	script = restore
	for i, index := range p.Shape.Indexes {
		script = append(script, indexSQL(index, p.IndexName(i), table)...)
	}
	for i, statistics := range p.Shape.Statistics {
		script = append(script, fmt.Sprintf("CREATE STATISTICS %s%s FROM %s", p.StatisticsName(i).SQL(), statistics.Definition, table))
	}
	script = append(script, p.Shape.DressSQL(p.Name)...)
	if err := db.Exec(ctx, conn, append(script, "ANALYZE "+table, s.Run.StagedSQL(p.Name, p.Node.Name.SQL()), "COMMIT")...); err != nil {
		return err
	}
	if s.ByContent {
		p.Fingerprint, err = catalog.TakeFingerprint(ctx, conn, p.Name, true)
	} else {
		p.Fingerprint, err = catalog.FingerprintOfNew(ctx, conn, p.Name, p.Rows)
	}
	return err
}

// briefSample makes ANALYZE read a fifth as many rows, and less of a small table, where autovacuum will soon analyse the new table in full.
// It is a SET, since the proxy keeps slots for the workers of a query that it cannot explain.
func (s *Stager) briefSample(rows int64) string {
	const rowsPerTarget, least = 300, 4
	target := s.statisticsTarget
	if s.autovacuum {
		target = min(max(target/5, 1), max(rows/10/rowsPerTarget, least))
	}
	return fmt.Sprint("SET LOCAL default_statistics_target = ", target)
}

// defaults lends the staged table the whole table's defaults, an identity's
// sequence among them, for the columns that the input lacks.
func (s *Stager) defaults(p *Partition) (borrow, restore []string) {
	set := func(column, expression string) string {
		if expression == "" {
			return fmt.Sprintf("ALTER TABLE %s ALTER %s DROP DEFAULT", p.Name.SQL(), db.Ident(column))
		}
		return fmt.Sprintf("ALTER TABLE %s ALTER %s SET DEFAULT %s", p.Name.SQL(), db.Ident(column), expression)
	}
	given := catalog.Names(s.Batch.Columns)
	for _, c := range s.Batch.Table.Writable() {
		if own := p.Shape.Defaults[c.Name]; own != c.Default && !slices.Contains(given, c.Name) {
			borrow, restore = append(borrow, set(c.Name, c.Default)), append(restore, set(c.Name, own))
		}
	}
	return borrow, restore
}

func indexSQL(index catalog.Index, name db.Name, table string) []string {
	ident, unique := db.Ident(name.Name), ""
	if index.Unique {
		unique = "UNIQUE"
	}
	script := []string{"SET LOCAL default_tablespace = " + db.Literal(index.Tablespace)}
	if index.Exclusion != "" {
		script = append(script, fmt.Sprintf("ALTER TABLE %s ADD CONSTRAINT %s %s", table, ident, index.Exclusion))
	} else {
		script = append(script, fmt.Sprintf("CREATE %s INDEX %s ON %s %s", unique, ident, table, index.Definition))
		if index.Constraint != "" {
			script = append(script, fmt.Sprintf("ALTER TABLE %s ADD %s USING INDEX %s%s", table, index.Constraint, ident, index.Timing))
		}
	}
	if index.Comment != "" {
		script = append(script, fmt.Sprintf("COMMENT ON INDEX %s IS %s", name.SQL(), db.Literal(index.Comment)))
	}
	if index.Clustered {
		script = append(script, fmt.Sprintf("ALTER TABLE %s CLUSTER ON %s", table, ident))
	}
	if index.ReplicaIdentity {
		script = append(script, fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY USING INDEX %s", table, ident))
	}
	return script
}

// addForeignKeys adds the keys unchecked, which briefly locks the dimensions
// against writers, and validates them apart from that, which does not.
func addForeignKeys(ctx context.Context, conn *pgx.Conn, p *Partition) (err error) {
	var present []string
	if p.Reused {
		if present, err = db.Values[string](ctx, conn, "SELECT conname FROM pg_constraint WHERE conrelid = $1::regclass", p.Name.SQL()); err != nil {
			return err
		}
	}
	var add, validate []string
	for _, k := range p.Shape.ForeignKeys {
		definition, unchecked := strings.CutSuffix(k.Definition, " NOT VALID")
		if !slices.Contains(present, k.Name) {
			add = append(add, fmt.Sprintf("ALTER TABLE %s ADD CONSTRAINT %s %s NOT VALID", p.Name.SQL(), db.Ident(k.Name), definition))
		}
		if !unchecked && !strings.HasSuffix(definition, " NOT ENFORCED") {
			validate = append(validate, fmt.Sprintf("ALTER TABLE %s VALIDATE CONSTRAINT %s", p.Name.SQL(), db.Ident(k.Name)))
		}
	}
	for _, script := range [][]string{add, validate} {
		if script == nil {
			continue
		}
		if err := db.Exec(ctx, conn, slices.Concat([]string{begin}, script, []string{"COMMIT"})...); err != nil {
			return err
		}
	}
	return nil
}
