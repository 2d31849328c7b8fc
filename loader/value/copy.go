package value

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
)

var be = binary.BigEndian

// Codec writes rows of given types as COPY data: binary, which the server reads
// faster, unless a column is opaque.
type Codec struct {
	types  []Type
	Binary bool
}

// NewCodec returns the codec for rows of these types.
func NewCodec(types []Type) Codec {
	return Codec{types, !slices.ContainsFunc(types, func(t Type) bool { return t.Kind == Opaque })}
}

// Header is what a COPY starts with.
func (c Codec) Header() []byte {
	if c.Binary {
		return []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	}
	return nil
}

// Trailer is what a COPY ends with.
func (c Codec) Trailer() []byte {
	if c.Binary {
		return []byte{0xff, 0xff}
	}
	return nil
}

// AppendRow appends one row.
func (c Codec) AppendRow(dst []byte, row []Value) []byte {
	if c.Binary {
		dst = be.AppendUint16(dst, uint16(len(c.types)))
		for i := range c.types {
			dst = appendBinary(dst, c.types[i].Kind, &row[i])
		}
		return dst
	}
	for i, t := range c.types {
		switch v := row[i]; {
		case v.Null:
			dst = append(dst, `\N`...)
		case t.Kind <= Text:
			dst = appendEscaped(dst, v.Bytes)
		default:
			dst = AppendText(dst, t.Kind, v)
		}
		dst = append(dst, '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst
}

// AppendNumbered appends a row that AppendRow wrote, with one more column, a bigint.
func (c Codec) AppendNumbered(dst, row []byte, n int64) []byte {
	if c.Binary {
		dst = append(be.AppendUint16(dst, uint16(len(c.types)+1)), row[2:]...)
		return appendBinary(dst, Int8, &Value{Int: n})
	}
	dst = append(append(dst, row[:len(row)-1]...), '\t')
	return append(strconv.AppendInt(dst, n, 10), '\n')
}

// AppendKey appends bytes that are equal when the values are, and never the start of another value's.
func AppendKey(dst []byte, kind Kind, v Value) []byte {
	if kind == Numeric && !v.Null {
		kind, v.Bytes = Text, shortest(v.Bytes)
	} else if kind > Text && kind != UUID {
		kind = Int8
	}
	return appendBinary(dst, kind, &v)
}

// shortest drops the zeros and the sign that do not change a numeric's value.
func shortest(plain []byte) []byte {
	if bytes.IndexByte(plain, '.') >= 0 {
		plain = bytes.TrimSuffix(bytes.TrimRight(plain, "0"), []byte("."))
	}
	digits := bytes.TrimLeft(plain, "-0")
	switch {
	case len(digits) == 0:
		return []byte("0")
	case plain[0] == '-':
		return append([]byte("-"), digits...)
	}
	return digits
}

// AppendText appends a value that is not NULL, spelled for the server.
func AppendText(dst []byte, kind Kind, v Value) []byte {
	switch kind {
	case Bool:
		return strconv.AppendBool(dst, v.Int != 0)
	case Int2, Int4, Int8:
		return strconv.AppendInt(dst, v.Int, 10)
	case Float4, Float8:
		return strconv.AppendFloat(dst, math.Float64frombits(uint64(v.Int)), 'g', -1, 64)
	case Date, Timestamp, TimestampTZ:
		return appendTime(dst, kind, v.Int)
	case UUID:
		return hex.AppendEncode(dst, v.Bytes)
	default:
		return append(dst, v.Bytes...)
	}
}

// String is AppendText for messages and SQL.
func String(kind Kind, v Value) string {
	if v.Null {
		return "NULL"
	}
	return string(AppendText(nil, kind, v))
}

var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped(dst, text []byte) []byte {
	from := 0
	for i, c := range text {
		if e := escapes[c]; e != 0 {
			dst = append(append(dst, text[from:i]...), '\\', e)
			from = i + 1
		}
	}
	return append(dst, text[from:]...)
}

func appendBinary(dst []byte, kind Kind, v *Value) []byte {
	if v.Null {
		return be.AppendUint32(dst, math.MaxUint32)
	}
	switch kind {
	case Bool:
		return append(dst, 0, 0, 0, 1, byte(v.Int))
	case Int2:
		return be.AppendUint16(be.AppendUint32(dst, 2), uint16(v.Int))
	case Int4, Date:
		return be.AppendUint64(dst, 4<<32|uint64(uint32(v.Int)))
	case Int8, Float8, Timestamp, TimestampTZ:
		return be.AppendUint64(be.AppendUint32(dst, 8), uint64(v.Int))
	case Float4:
		return be.AppendUint64(dst, 4<<32|uint64(math.Float32bits(float32(math.Float64frombits(uint64(v.Int))))))
	case Numeric:
		return appendNumeric(dst, v.Bytes)
	default:
		return append(be.AppendUint32(dst, uint32(len(v.Bytes))), v.Bytes...)
	}
}

var specialSigns = map[string]uint64{"NaN": 0xC000, "Infinity": 0xD000, "-Infinity": 0xF000}

// appendNumeric writes the length; the count, weight, sign and scale; then digits in base 10,000.
func appendNumeric(dst, plain []byte) []byte {
	if plain[len(plain)-1] > '9' {
		return be.AppendUint64(be.AppendUint32(dst, 8), specialSigns[string(plain)]<<16)
	}
	var sign uint16
	if plain[0] == '-' {
		sign, plain = 0x4000, plain[1:]
	}
	whole, fraction := plain, []byte(nil)
	if i := bytes.IndexByte(plain, '.'); i >= 0 {
		whole, fraction = plain[:i], plain[i+1:]
	}
	for len(whole) > 0 && whole[0] == '0' {
		whole = whole[1:]
	}
	before := (len(whole) + 3) / 4
	count := before + (len(fraction)+3)/4
	dst = be.AppendUint32(dst, uint32(8+2*count))
	dst = be.AppendUint64(dst, uint64(count)<<48|uint64(uint16(before-1))<<32|uint64(sign)<<16|uint64(len(fraction)))
	var group uint16
	for i, c := range whole {
		if group = group*10 + uint16(c-'0'); (len(whole)-i)%4 == 1 {
			dst, group = be.AppendUint16(dst, group), 0
		}
	}
	for i := range (count - before) * 4 {
		if group *= 10; i < len(fraction) {
			group += uint16(fraction[i] - '0')
		}
		if i%4 == 3 {
			dst, group = be.AppendUint16(dst, group), 0
		}
	}
	return dst
}

// Kind is that of the column at a place.
func (c Codec) Kind(place int) Kind { return c.types[place].Kind }

// CutKey reads back the first value that AppendKey wrote, as text for a message.
func CutKey(key []byte, kind Kind) (text string, rest []byte) {
	body, rest := key[4:4+be.Uint32(key)], key[4+be.Uint32(key):]
	v := Value{Bytes: body}
	if kind == Numeric {
		kind = Text
	} else if kind > Text && kind != UUID {
		v.Int = int64(be.Uint64(body))
	}
	return String(kind, v), rest
}
