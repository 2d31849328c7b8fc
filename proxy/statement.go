package proxy

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"

	"pglanes/proxy/sqltext"
	"pglanes/rm"
)

// statement is the text of a Query or a Parse, and what the scanner made of it.
// A Query's text may hold several SQL statements: its parts.
type statement struct {
	text    []byte
	dialect sqltext.Dialect
	script  sqltext.Script
	tags    map[string]string

	workParts int  // the parts that are not exempt from the queue
	main      int  // the first of those
	opaque    bool // we have not seen all of the text
}

var seed = maphash.MakeSeed()

// mix combines two hashes; the order matters.
func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xd1b54a32d192ed03)
	return hi ^ lo
}

// scan reads text, which must not change while st is in use.
func (st *statement) scan(text []byte, v view) {
	st.text, st.dialect, st.opaque = text, v.dialect, false
	st.script.Scan(text, v.dialect)
	if st.tags = nil; st.wantsTags(v) {
		st.tags = st.script.Tags(text)
	}
	st.workParts, st.main = 0, 0
	for i := range st.script.Statements {
		if !st.script.Statements[i].Kind.Exempt() {
			if st.workParts++; st.workParts == 1 {
				st.main = i
			}
		}
	}
}

func (st *statement) wantsTags(v view) bool {
	return len(st.script.Comments) > 0 && v.policy.UsesTags()
}

// holds reports whether scanning text would leave st as it is.
func (st *statement) holds(text []byte, v view) bool {
	return len(text) > 0 && bytes.Equal(st.text, text) && st.dialect == v.dialect && !st.opaque && st.tags == nil && !st.wantsTags(v)
}

// cutShort marks a statement of which only the head was scanned.
func (st *statement) cutShort() { st.opaque = true }

// unknown makes st stand for work whose text we lack, and which only identity tells from other such work.
func (st *statement) unknown(what string, identity []byte) {
	hash := mix(maphash.String(seed, what), maphash.Bytes(seed, identity))
	*st = statement{text: []byte(what), opaque: true}
	st.script.Fingerprint, st.script.Values = hash, hash
}

// release lets go of the text, and of the room that an unusually long one needed.
func (st *statement) release() {
	const usual = 16
	if st.text = nil; cap(st.script.Statements) > usual || cap(st.script.Comments) > usual {
		st.script = sqltext.Script{}
	}
}

// exempt reports whether the whole statement is of a kind that is never queued.
func (st *statement) exempt() bool { return st.workParts == 0 && !st.opaque }

// only returns the one part that does work, or nil.
func (st *statement) only() *sqltext.Statement {
	if st.workParts != 1 || st.opaque {
		return nil
	}
	return &st.script.Statements[st.main]
}

// has reports whether any part is of one of the kinds.
func (st *statement) has(kinds ...sqltext.Kind) bool {
	for i := range st.script.Statements {
		for _, kind := range kinds {
			if st.script.Statements[i].Kind == kind {
				return true
			}
		}
	}
	return false
}

// width says how the statement's DOP is to be found.
func (st *statement) width() rm.Width {
	switch {
	case st.has(sqltext.IndexBuild):
		return rm.Capped
	case st.has(sqltext.Query, sqltext.Execute), st.opaque && !st.has(sqltext.Write):
		return rm.Planned
	}
	return rm.OneSlot
}

// plans reports whether the statement runs the planner. It then takes a
// snapshot, so a statement of ours may go before it without changing anything.
func (st *statement) plans() bool {
	return st.has(sqltext.Query, sqltext.Execute, sqltext.Explain, sqltext.Call)
}

// mayLaunch reports whether the statement could start parallel workers.
func (st *statement) mayLaunch() bool {
	return st.opaque || st.has(sqltext.Query, sqltext.Execute, sqltext.Call, sqltext.IndexBuild, sqltext.Other)
}

// readsCaps reports whether the statement may show, or change, the session's parallel settings.
func (st *statement) readsCaps() bool {
	return st.script.Mentions.Has(sqltext.ParallelSetting) || slices.ContainsFunc(st.script.Statements, func(part sqltext.Statement) bool {
		return part.Kind == sqltext.Show && part.Flags.Has(sqltext.All)
	})
}

// explainable reports whether a probe can say anything about the statement.
func (st *statement) explainable() bool {
	return !st.opaque && st.has(sqltext.Query, sqltext.Write, sqltext.Execute, sqltext.Declare)
}

// endsTransaction reports whether any part commits or rolls back, wholly or to a savepoint.
func (st *statement) endsTransaction() bool {
	return st.has(sqltext.Commit, sqltext.Rollback, sqltext.RollbackTo)
}
