// Package value reads fields as values of their columns' types, and writes them
// as COPY data.
//
// The common types are read here and not by the server, because the server
// guesses (03/04/2025), rounds and ignores offsets in silence, and because a
// row must be routed by the very value that is stored. A type that is not known
// here passes through as text.
package value

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
)

// Kind is a family of column types.
type Kind uint8

// The kinds. Opaque is any type that only the server can read.
const (
	Opaque Kind = iota
	Text
	Bool
	Int2
	Int4
	Int8
	Float4
	Float8
	Numeric
	Date
	Timestamp
	TimestampTZ
	UUID
)

// IsInt reports whether the kind is an integer type.
func (k Kind) IsInt() bool { return k == Int2 || k == Int4 || k == Int8 }

// IsTime reports whether the kind is a date or a timestamp.
func (k Kind) IsTime() bool { return k == Date || k == Timestamp || k == TimestampTZ }

// Type is a column's type.
type Type struct {
	Kind Kind
	// Modifier is pg_attribute.atttypmod: the length, or the precision and scale; -1 for none.
	Modifier int32
	// Padded marks char(n), whose trailing spaces mean nothing.
	Padded bool
	// Cents marks money with a point and two places. The server would pass over any comma in it.
	Cents bool
	// Dates marks an array or a range of dates or timestamps, and Clock a time without a zone.
	Dates, Clock bool
}

// Value is a field that has been read.
type Value struct {
	Null bool
	// Int holds an integer, a boolean, a float's bits, or the days or microseconds since 2000.
	Int int64
	// Bytes holds text, a numeric's plain digits, or a UUID. It may alias the field.
	Bytes []byte
}

// Options settle what a field alone leaves open.
type Options struct {
	Decimal byte // '.', ',' or 0 for not stated
	// DoubtPoint makes 1.234 ambiguous while Decimal is not stated.
	DoubtPoint bool
	Round      bool
	DateOrder  string // "dmy", "mdy" or ""
	// Zone is that of times without an offset. It is nil if the server's zone is unknown here.
	Zone *time.Location
	// ZoneStated lets a time with an offset be converted for a column without one.
	ZoneStated    bool
	AmbiguousTime string // "earlier", "later" or ""
}

// Parser reads fields. It caches, so each goroutine needs its own.
type Parser struct {
	Options
	span zoneSpan
}

var yearLast = regexp.MustCompile(`(^|[^0-9:.+-])[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]`)

// Parse reads a field that is not NULL.
func (p *Parser) Parse(t Type, field []byte) (v Value, err error) {
	err = p.ParseInto(&v, &t, field)
	return v, err
}

// ParseInto is Parse for a loop over rows, where copying a Value costs more than reading one.
// It sets only the part of v that the type uses.
func (p *Parser) ParseInto(v *Value, t *Type, field []byte) (err error) {
	v.Null = false
	if t.Kind > Text {
		field = TrimSpace(field)
	}
	switch t.Kind {
	case Text:
		v.Bytes, err = parseText(t, field)
	case Opaque:
		v.Bytes, err = p.parseOpaque(t, field)
	case Int2, Int4, Int8:
		v.Int, err = p.parseInt(t.Kind, field)
	case Numeric:
		v.Bytes, err = p.parseNumeric(t.Modifier, field)
	case Float4, Float8:
		v.Int, err = p.parseFloat(t.Kind, field)
	case Bool:
		v.Int, err = parseBool(field)
	case UUID:
		v.Bytes, err = parseUUID(field)
	case Date, Timestamp, TimestampTZ:
		v.Int, err = p.parseTime(t, field)
	}
	return err
}

// parseOpaque stops only what the server would misread.
func (p *Parser) parseOpaque(t *Type, field []byte) ([]byte, error) {
	switch {
	case t.Cents:
		return p.parseMoney(field)
	case t.Dates && yearLast.Match(field):
		return nil, errors.New("holds a date that the server would have to guess at; write it like 2025-01-31")
	case t.Clock && bytes.ContainsAny(field, "+-"):
		return nil, errors.New("has a UTC offset, which the column cannot hold")
	}
	return parseText(t, field)
}

// TrimSpace is bytes.TrimSpace, but quicker when there is nothing to trim.
func TrimSpace(b []byte) []byte {
	if n := len(b); n > 0 && b[0]-'!' < 94 && b[n-1]-'!' < 94 {
		return b
	}
	return bytes.TrimSpace(b)
}

func parseText(t *Type, field []byte) ([]byte, error) {
	if !utf8.Valid(field) {
		return nil, errors.New(`is not UTF-8; set encoding, such as "windows-1252"`)
	}
	if bytes.IndexByte(field, 0) >= 0 {
		return nil, errors.New("holds a NUL character, which PostgreSQL cannot store")
	}
	if t.Padded {
		field = bytes.TrimRight(field, " ")
	}
	if limit := int(t.Modifier) - 4; t.Kind == Text && limit > 0 && len(field) > limit {
		content := bytes.TrimRight(field, " ")
		spare := limit - utf8.RuneCount(content)
		if spare < 0 {
			return nil, fmt.Errorf("is longer than the column's %d characters", limit)
		}
		field = field[:min(len(field), len(content)+spare)]
	}
	return field, nil
}

func parseBool(field []byte) (int64, error) {
	switch strings.ToLower(string(field)) {
	case "t", "true", "y", "yes", "on", "1":
		return 1, nil
	case "f", "false", "n", "no", "off", "0":
		return 0, nil
	}
	return 0, errors.New("is not true or false")
}

func parseUUID(field []byte) ([]byte, error) {
	digits := make([]byte, 0, 32)
	for _, c := range bytes.Trim(field, "{}") {
		if c != '-' {
			digits = append(digits, c)
		}
	}
	if n, err := hex.Decode(digits, digits); err != nil || n != 16 {
		return nil, errors.New("is not a UUID")
	}
	return digits[:16], nil
}
