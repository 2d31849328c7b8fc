// Package input turns files into records: it finds them, unpacks and decodes
// them, works out their delimiter and header, and cuts them into chunks of
// whole records that can be split into fields in parallel.
package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
)

// Dialect is the way that records are written.
type Dialect struct {
	// Text is COPY's own format, with backslashes; otherwise it is CSV.
	Text      bool
	Delimiter byte
	// Padded means that a space follows each delimiter.
	Padded bool
}

// Field is one field of a record.
type Field struct {
	Bytes []byte
	// Quoted means that the field had quotes or escapes, so that it is not a null marker.
	Quoted bool
	// Null is the text format's \N.
	Null bool
}

// Record is one row of input. It is valid until the scanner's next call.
type Record struct {
	Fields []Field
	Raw    []byte // as written, without the line end
	Line   int64  // where it starts
	// Err means that the record is malformed. Raw is then its first line, and the scan goes on after that.
	Err error
}

// Blank reports whether the record holds nothing but delimiters and spaces.
func (r *Record) Blank(d Dialect) bool {
	if d.Text {
		return len(r.Raw) == 0 || string(r.Raw) == `\.`
	}
	for _, f := range r.Fields {
		if f.Quoted && len(r.Fields) == 1 || len(bytes.TrimSpace(f.Bytes)) > 0 {
			return false
		}
	}
	return r.Err == nil
}

var (
	errUnclosed   = errors.New("a quote opens a field and is never closed")
	errAfterQuote = errors.New(`text follows a field's closing quote; a quote inside quotes is written ""`)
	errShort      = errors.New("the record goes on beyond the data")
)

// Scanner splits data into records.
type Scanner struct {
	Record
	dialect Dialect
	data    []byte
	pos     int
	line    int64
	partial bool // more data may follow, so the last record may be cut short
	stops   [256]bool
	decoded []byte
}

// Reset starts a scan of whole records, the first of which is on the given line.
func (s *Scanner) Reset(d Dialect, data []byte, line int64) {
	s.dialect, s.data, s.pos, s.line, s.partial = d, data, 0, line, false
	s.stops = [256]bool{'\n': true, '\r': true, '\\': d.Text}
	s.stops[d.Delimiter] = true
}

// Next moves to the next record, and reports whether there is one.
func (s *Scanner) Next() bool {
	if s.pos >= len(s.data) {
		return false
	}
	s.Fields, s.decoded = s.Fields[:0], s.decoded[:0]
	end, spansLines, err := s.fields()
	if err != nil {
		if errors.Is(err, errShort) {
			return false
		}
		if end = len(s.data); bytes.ContainsAny(s.data[s.pos:], "\r\n") {
			end = s.pos + bytes.IndexAny(s.data[s.pos:], "\r\n")
		}
	}
	next := end + 1
	if next < len(s.data) && s.data[end] == '\r' && s.data[next] == '\n' {
		next++
	} else if s.partial && next >= len(s.data) {
		return false
	}
	s.Raw, s.Line, s.Err = s.data[s.pos:end], s.line, err
	s.pos = min(next, len(s.data))
	if s.line++; spansLines {
		s.line += countLines(s.Raw)
	}
	return true
}

func countLines(b []byte) int64 {
	n := bytes.Count(b, []byte("\n"))
	if returns := bytes.Count(b, []byte("\r")); returns > 0 {
		n += returns - bytes.Count(b, []byte("\r\n"))
	}
	return int64(n)
}

// fields reads one record's fields, and returns where its line end is.
func (s *Scanner) fields() (end int, spansLines bool, err error) {
	data, d := s.data, s.dialect
	for i := s.pos; ; i++ {
		start := i
		for i < len(data) && data[i] == ' ' && d.Delimiter != ' ' && !d.Text {
			i++
		}
		if d.Padded {
			start = i
		}
		if i < len(data) && data[i] == '"' && !d.Text {
			if i, err = s.quoted(i + 1); err != nil {
				return 0, false, err
			}
			spansLines = true
		} else {
			if i = s.stop(i); i < len(data) && data[i] == '\\' {
				i, spansLines = s.escaped(start), true
			} else {
				s.Fields = append(s.Fields, Field{Bytes: data[start:i]})
			}
		}
		if i >= len(data) || data[i] != d.Delimiter {
			return i, spansLines, nil
		}
	}
}

// stop returns where the first of s.stops is from i on, or the end of the data.
// It looks at eight bytes at once, which spares the CPU a wrong guess at each field's end.
func (s *Scanner) stop(i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	data, delimiters := s.data, ones*uint64(s.dialect.Delimiter)
	for i+8 <= len(data) {
		// The lowest byte that this marks is the first delimiter, backslash or control character up to CR.
		w := binary.LittleEndian.Uint64(data[i:])
		d, b := w^delimiters, w^(ones*'\\')
		marks := ((d-ones)&^d | (b-ones)&^b | (w-ones*('\r'+1))&^w) & tops
		if marks == 0 {
			i += 8
			continue
		}
		if i += bits.TrailingZeros64(marks) / 8; s.stops[data[i]] {
			return i
		}
		i++
	}
	for i < len(data) && !s.stops[data[i]] {
		i++
	}
	return i
}

// quoted reads a CSV field from just after its opening quote. A quote is special
// only at the start of a field, so that an inch mark never joins two lines.
func (s *Scanner) quoted(start int) (int, error) {
	data, from, i := s.data, len(s.decoded), start
	for {
		n := bytes.IndexByte(data[i:], '"')
		if n < 0 && s.partial {
			return 0, errShort
		} else if n < 0 {
			return 0, errUnclosed
		}
		if i += n + 1; i == len(data) || data[i] != '"' {
			break
		}
		s.decoded = append(s.decoded, data[start:i]...)
		i++
		start = i
	}
	content := data[start : i-1]
	if len(s.decoded) > from {
		s.decoded = append(s.decoded, content...)
		content = s.decoded[from:]
	}
	for i < len(data) && data[i] == ' ' && !s.stops[' '] {
		i++
	}
	if i < len(data) && !s.stops[data[i]] {
		return 0, errAfterQuote
	}
	s.Fields = append(s.Fields, Field{Bytes: content, Quoted: true})
	return i, nil
}

// escaped reads a field of the text format that holds a backslash.
func (s *Scanner) escaped(start int) int {
	data, from, i := s.data, len(s.decoded), start
	for i < len(data) && (data[i] == '\\' || !s.stops[data[i]]) {
		c, width := data[i], 1
		if c == '\\' && i+1 < len(data) {
			c, width = unescape(data[i+1:])
			width++
		}
		s.decoded = append(s.decoded, c)
		i += width
	}
	s.Fields = append(s.Fields, Field{Bytes: s.decoded[from:], Quoted: true, Null: string(data[start:i]) == `\N`})
	return i
}

// unescape reads what follows a backslash.
func unescape(b []byte) (c byte, width int) {
	if i := bytes.IndexByte([]byte("bfnrtv"), b[0]); i >= 0 {
		return "\b\f\n\r\t\v"[i], 1
	}
	base, first := 8, 0
	if b[0] == 'x' {
		base, first = 16, 1
	}
	for width = first; width < min(len(b), 3); width++ {
		digit := bytes.IndexByte([]byte("0123456789abcdef0123456789ABCDEF"), b[width]) % 16
		if digit < 0 || digit >= base {
			break
		}
		c = c*byte(base) + byte(digit)
	}
	if width == first {
		return b[0], 1
	}
	return c, width
}
