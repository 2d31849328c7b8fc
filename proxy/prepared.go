package proxy

import (
	"bytes"
	"maps"

	"pglanes/proxy/sqltext"
)

// maxPreparedBytes bounds the text that is remembered for one session's prepared
// statements. Those beyond it are governed by history alone.
const maxPreparedBytes = 16 << 20

// prepared is a prepared statement, from Parse or from PREPARE.
type prepared struct {
	statement
	room       []byte // holds text and types
	types      []byte // a Parse's parameter types, encoded
	definition []byte // what follows a PREPARE's name
	batch      uint64 // the transaction.batch that it was sent in
	shared     bool   // a portal refers to it, so its room cannot be reused

	// The reply loop writes these, under session.mu.
	version  uint32 // tells the uses of one room apart
	outcome  outcome
	replaced *prepared // what the name means if this one fails
}

type outcome uint8

const (
	pending outcome = iota
	confirmed
	rejected
)

// keep copies and scans a statement's text.
func (p *prepared) keep(text, types []byte, v view) {
	// Many drivers parse the same text afresh for each execution.
	if p.holds(text, v) && bytes.Equal(p.types, types) {
		return
	}
	if cap(p.room) > keptRoom {
		p.release()
		p.room = nil
	}
	p.room = append(append(p.room[:0], text...), types...)
	p.types = p.room[len(text):]
	p.scan(p.room[:len(text)], v)
}

// resolve records the server's answer to the statement's Parse. It needs session.mu.
func (p *prepared) resolve(version uint32, ok bool) {
	switch {
	case version != p.version:
	case ok:
		p.outcome, p.replaced = confirmed, nil
	default:
		p.outcome = rejected
	}
}

// statements is a session's prepared statements, by name. An entry is made when
// the client asks, and believed only as far as the server confirms it: a Parse
// that fails must not pass a heavy statement off as a COMMIT.
type statements struct {
	byName map[string]*prepared
	bytes  int // an upper bound
}

// parse returns an empty statement that takes the name.
func (ss *statements) parse(s *session, name []byte) *prepared {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := ss.byName[string(name)]
	if len(name) == 0 && old != nil && !old.shared {
		ss.bytes -= old.weight()
		old.version++
		old.outcome, old.batch = pending, s.txn.batch
		return old
	}
	p := &prepared{batch: s.txn.batch}
	if len(name) > 0 {
		p.replaced = old.standing()
	}
	if ss.byName == nil {
		ss.byName = map[string]*prepared{}
	}
	ss.byName[string(name)] = p
	return p
}

// standing returns the statement that p's name really has, or nil. It needs session.mu.
func (p *prepared) standing() *prepared {
	for p != nil && p.outcome == rejected {
		p = p.replaced
	}
	return p
}

func (p *prepared) weight() int {
	const overhead = 512
	return overhead + len(p.room) + len(p.definition)
}

// count charges a new statement to the session's allowance, and forgets older ones if that is spent.
func (ss *statements) count(s *session, p *prepared) {
	if ss.bytes += p.weight(); ss.bytes <= maxPreparedBytes {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ss.bytes = 0
	maps.DeleteFunc(ss.byName, func(_ string, old *prepared) bool {
		if old != p && (old.standing() == nil || ss.bytes > maxPreparedBytes*3/4) {
			return true
		}
		ss.bytes += old.weight()
		return false
	})
}

// forget drops a name. If the server keeps it after all, it counts as unknown work.
func (ss *statements) forget(name string) {
	if p := ss.byName[name]; p != nil {
		ss.bytes -= p.weight()
		delete(ss.byName, name)
	}
}

func (ss *statements) forgetAll() {
	maps.DeleteFunc(ss.byName, func(name string, _ *prepared) bool { return name != "" })
}

// findPrepared returns the statement that the server has under a name, or a stand-in for an unknown one.
func (s *session) findPrepared(name []byte) (*prepared, error) {
	p, sure := s.lookUp(name)
	if !sure {
		if _, err := s.drain(); err != nil {
			return nil, err
		}
		p, _ = s.lookUp(name)
	}
	if p == nil {
		p = &prepared{}
		p.unknown("prepared statement", name)
	}
	return p, nil
}

// lookUp is sure of an unconfirmed statement only within its own batch: if it fails, the rest is skipped.
func (s *session) lookUp(name []byte) (p *prepared, sure bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p = s.statements.byName[string(name)].standing()
	return p, p == nil || p.outcome == confirmed || p.batch == s.txn.batch
}

// executedBy returns the statement that an EXECUTE names, or nil. SQL cannot name the unnamed one.
func (s *session) executedBy(st *statement, part *sqltext.Statement) (p *prepared) {
	if name := sqltext.Identifier(part.Name.Of(st.text)); name != "" {
		p, _ = s.lookUp([]byte(name))
	}
	return p
}

// notePrepare remembers the query of a PREPARE. One with no name is a syntax error, and gives nil.
func (s *session) notePrepare(st *statement, part *sqltext.Statement, v view) *prepared {
	name := sqltext.Identifier(part.Name.Of(st.text))
	if name == "" {
		return nil
	}
	p := s.statements.parse(s, []byte(name))
	p.keep(part.Inner.Of(st.text), nil, v)
	p.definition = append([]byte(nil), part.Args.Of(st.text)...)
	s.statements.count(s, p)
	return p
}
