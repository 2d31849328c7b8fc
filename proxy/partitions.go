package proxy

import (
	"encoding/binary"
	"fmt"
	"strings"

	"pglanes/proxy/admin"
)

// partitionsQuery takes two lists of tables, a name to a line: those that a plan scans, and those of
// one of its joins. It walks pg_inherits, since pg_partition_tree would lock every partition.
// It asks for each table by itself, since a join would scan the catalogue.
const partitionsQuery = `
with recursive leaf as (
  select distinct oid, list
  from (values (1, $1::pg_catalog.text), (2, $2)) given(list, names),
       pg_catalog.unnest(pg_catalog.string_to_array(names, pg_catalog.chr(10))) name, pg_catalog.to_regclass(name) oid
  where pg_catalog.pg_partition_root(oid) <> oid
), tree(oid) as (
  select pg_catalog.pg_partition_root(oid)::pg_catalog.oid from leaf
  union select pg_catalog.unnest(array(select inhrelid from pg_catalog.pg_inherits where inhparent = tree.oid)) from tree
  where oid in (select partrelid from pg_catalog.pg_partitioned_table)
)
select pg_catalog.concat_ws(' ',
  pg_catalog.count(*) filter (where list = 1),
  (select pg_catalog.count(*) from tree where oid not in (select partrelid from pg_catalog.pg_partitioned_table)),
  pg_catalog.count(*) filter (where list = 2)) from leaf`

// countPartitions asks the session's database how a probed plan uses partitioned tables.
// The answer is only for show, so a failure gives none.
func (s *session) countPartitions(v view, plans *planReader) (p admin.Partitions, err error) {
	if !plans.mayHavePartitions {
		return p, nil
	}
	joined := 0
	read := func(row []byte) { _, _ = fmt.Sscan(string(row), &p.Scanned, &p.Total, &joined) }
	_, err = s.guarded(v, read, func() {
		s.execOwn(ours, partitionsQuery, nil, textParams(strings.Join(plans.scanned, "\n"), strings.Join(plans.joined, "\n")))
	})
	p.WiseJoin = joined > 1
	return p, err
}

// textParams encodes values as a Bind has them.
func textParams(values ...string) []byte {
	params := binary.BigEndian.AppendUint16([]byte{0, 0}, uint16(len(values)))
	for _, value := range values {
		params = append(binary.BigEndian.AppendUint32(params, uint32(len(value))), value...)
	}
	return params
}
