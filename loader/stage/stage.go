// Package stage copies a batch's rows into tables of the loader's schema, where
// no reader sees them: a partition that is ready to be attached, or a delta of
// rows to be applied in place.
package stage

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"pglanes/loader/catalog"
	"pglanes/loader/db"
	"pglanes/loader/intake"
	"pglanes/loader/spool"
	"pglanes/loader/state"
)

// Stager stages one batch. Its methods may run concurrently, each on its own connection.
type Stager struct {
	Batch *intake.Batch
	Run   *state.Run
	// Fresh forbids using a partition that an earlier run staged.
	Fresh bool
	// Serial builds each index with one process, for when there are enough partitions to keep the server busy.
	Serial bool
	// ByContent fingerprints a partition by its values, which outlasts an undo.
	ByContent bool
	// Unchecked reports whether a foreign key's target gets rows only at publishing, so that it cannot be checked before.
	Unchecked func(catalog.ForeignKey) bool

	shapes map[uint32]*catalog.Shape // by the OID of a model
	// These are the server's settings.
	statisticsTarget int64
	autovacuum       bool
}

var tables atomic.Int64

// NewName returns a name in the loader's schema that no other table has had.
func NewName(prefix string, run *state.Run) db.Name {
	return db.Own(fmt.Sprintf("%s_%d_%d", prefix, run.ID, tables.Add(1)))
}

// begin does not wait for the disk at commit. Publishing does, and its commit covers all before it.
const begin = "BEGIN; SET LOCAL synchronous_commit = off"

func (s *Stager) columns() string { return db.Idents("", catalog.Names(s.Batch.Columns)) }

func (s *Stager) copySQL(table, columns string, freeze bool) string {
	format := "text"
	if s.Batch.Codec.Binary {
		format = "binary"
	}
	return fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT %s, FREEZE %t)", table, columns, format, freeze)
}

// copyParts fills a table that this transaction created.
func (s *Stager) copyParts(ctx context.Context, conn *pgx.Conn, table db.Name, parts ...*intake.Part) (int64, error) {
	var sent int64
	rows, err := s.copyIn(ctx, conn, s.copySQL(table.SQL(), s.columns(), true), func(w io.Writer) error {
		for _, p := range parts {
			err := p.Each(func(e spool.Entry) error {
				sent++
				_, err := w.Write(e.Data)
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && rows != sent {
		err = fmt.Errorf("the server took %d rows of the %d sent", rows, sent)
	}
	return rows, err
}

func (s *Stager) copyIn(ctx context.Context, conn *pgx.Conn, sql string, writeRows func(io.Writer) error) (int64, error) {
	return db.CopyIn(ctx, conn, sql, func(w io.Writer) error {
		if _, err := w.Write(s.Batch.Codec.Header()); err != nil {
			return err
		}
		if err := writeRows(w); err != nil {
			return err
		}
		_, err := w.Write(s.Batch.Codec.Trailer())
		return err
	})
}

// sifting runs load. If the server refuses a row, it finds and rejects the bad ones, and runs load again.
func (s *Stager) sifting(ctx context.Context, conn *pgx.Conn, parts []*intake.Part, load func() error) error {
	err := load()
	if !isBadRow(err) {
		return err
	}
	db.Rollback(ctx, conn)
	found, siftErr := s.sift(ctx, conn, parts)
	switch {
	case siftErr != nil:
		return siftErr
	case !found:
		return err
	}
	return load()
}

// Delta is a table of rows to apply in place. It has only the input's columns.
type Delta struct {
	Name    db.Name
	Columns []string
	Rows    int64
}

// Delta stages the parts as one delta.
func (s *Stager) Delta(ctx context.Context, conn *pgx.Conn, parts []*intake.Part) (*Delta, error) {
	d := &Delta{Name: NewName("delta", s.Run), Columns: catalog.Names(s.Batch.Columns)}
	return d, s.sifting(ctx, conn, parts, func() (err error) {
		create := fmt.Sprintf("CREATE UNLOGGED TABLE %s WITH (autovacuum_enabled = off) AS SELECT %s FROM %s WITH NO DATA",
			d.Name.SQL(), s.columns(), s.Batch.Table.Name.SQL())
		if err := db.Exec(ctx, conn, begin, create, RevokeAll(d.Name), s.Run.StagedSQL(d.Name, "")); err != nil {
			return err
		}
		if d.Rows, err = s.copyParts(ctx, conn, d.Name, parts...); err != nil {
			return err
		}
		// The joins that follow need little more than its size.
		if err := db.Exec(ctx, conn, "SET LOCAL default_statistics_target = 5", "ANALYZE "+d.Name.SQL()); err != nil {
			return err
		}
		if err := s.obeysRules(ctx, conn, d.Name); err != nil {
			return err
		}
		return db.Exec(ctx, conn, "COMMIT")
	})
}

// RevokeAll takes back all grants on a table and its columns, such as those of ALTER DEFAULT PRIVILEGES on a new one.
func RevokeAll(table db.Name) string {
	return "DO " + db.Literal(fmt.Sprintf(`DECLARE who text; BEGIN
		FOR who IN SELECT DISTINCT coalesce(nullif(grantee::regrole::text, '-'), 'PUBLIC')
			FROM pg_class, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = oid) acl(items), aclexplode(items)
			WHERE oid = %[1]s::regclass AND grantee <> relowner
		LOOP EXECUTE format('REVOKE ALL ON %%s FROM %%s CASCADE', %[1]s, who); END LOOP; END`, db.Literal(table.SQL())))
}
