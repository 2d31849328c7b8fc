package value

import (
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	epoch     = 946684800 // 2000-01-01, where the server counts from, in Unix seconds
	daySecs   = 86400
	dayMicros = daySecs * 1_000_000
)

// ErrNoZone means that a time zone is needed and the server's is not one that Go knows.
var ErrNoZone = errors.New(`needs a time zone, and the server's has no name; set time_zone, such as "UTC"`)

// zoneSpan is a stretch of wall-clock seconds that each occur once, at one offset.
type zoneSpan struct{ from, to, offset int64 }

func (p *Parser) parseTime(t *Type, field []byte) (int64, error) {
	w, err := p.readWritten(field)
	if err != nil {
		if s := special(field); s != "" && s != "NaN" {
			return infinity(t.Kind, s[0] == '-'), nil
		}
		return 0, err
	}
	if w.hasOffset && t.Kind != TimestampTZ {
		if !p.ZoneStated {
			return 0, errors.New("has a UTC offset, which the column cannot hold; set time_zone to the zone that the column is in")
		}
		_, offset := time.Unix(epoch+w.days*daySecs+w.nanos/1e9-w.offset, 0).In(p.Zone).Zone()
		w.nanos += (int64(offset) - w.offset + 2*daySecs) * 1e9
		w.days += w.nanos/(daySecs*1e9) - 2
		w.nanos %= daySecs * 1e9
	}
	if t.Kind == Date {
		if w.nanos != 0 && !p.Round {
			return 0, errors.New("has a time of day, which the column cannot hold; set round = true to drop it")
		}
		return w.days, nil
	}
	micros := w.days*dayMicros + roundClock(w.nanos, t.Modifier)
	if t.Kind == Timestamp {
		return micros, nil
	}
	if !w.hasOffset {
		if w.offset, err = p.offsetAt(epoch + w.days*daySecs + w.nanos/1e9); err != nil {
			return 0, err
		}
	}
	return micros - w.offset*1e6, nil
}

// roundClock rounds to the column's precision, but never into the next day and its partition.
func roundClock(nanos int64, precision int32) (micros int64) {
	unit := int64(1000)
	for ; precision >= 0 && precision < 6; precision++ {
		unit *= 10
	}
	return min((nanos+unit/2)/unit*unit, daySecs*1e9-unit) / 1000
}

func infinity(kind Kind, negative bool) int64 {
	top := int64(math.MaxInt64)
	if kind == Date {
		top = math.MaxInt32
	}
	if negative {
		return -top - 1
	}
	return top
}

// Infinite reports whether a date or timestamp is one of the two infinities.
func Infinite(kind Kind, n int64) bool {
	return n == infinity(kind, false) || n == infinity(kind, true)
}

// offsetAt finds the zone's offset for a wall-clock time, given as if it were UTC.
func (p *Parser) offsetAt(wall int64) (int64, error) {
	if p.span.from <= wall && wall < p.span.to {
		return p.span.offset, nil
	}
	if p.Zone == nil {
		return 0, ErrNoZone
	}
	at := func(unix int64) int64 {
		_, offset := time.Unix(unix, 0).In(p.Zone).Zone()
		return int64(offset)
	}
	before, after := at(wall-daySecs), at(wall+daySecs)
	if before == after {
		start, end := time.Unix(wall, 0).In(p.Zone).ZoneBounds()
		p.span = zoneSpan{math.MinInt64, math.MaxInt64, before}
		if !start.IsZero() {
			p.span.from = start.Unix() + daySecs
		}
		if !end.IsZero() {
			p.span.to = end.Unix() - daySecs
		}
		return before, nil
	}
	early, late := at(wall-before) == before, at(wall-after) == after
	switch {
	case early && (!late || p.AmbiguousTime == "earlier"):
		return before, nil
	case late && (!early || p.AmbiguousTime == "later"):
		return after, nil
	case early:
		return 0, fmt.Errorf(`occurs twice in %s, as the clocks go back; set ambiguous_time = "earlier" or "later"`, p.Zone)
	}
	return 0, fmt.Errorf("does not occur in %s, as the clocks go forward; set time_zone to the zone of the data", p.Zone)
}

// ToTime converts a finite date or timestamp. One without a zone comes out as UTC.
func ToTime(kind Kind, n int64) time.Time {
	if kind == Date {
		return time.Unix(epoch+n*daySecs, 0).UTC()
	}
	return time.Unix(epoch+n/1e6, n%1e6*1000).UTC()
}

// FromTime is the inverse of ToTime, for whole seconds.
func FromTime(kind Kind, t time.Time) int64 {
	if kind == Date {
		return (t.Unix() - epoch) / daySecs
	}
	return (t.Unix() - epoch) * 1e6
}

func appendTime(dst []byte, kind Kind, n int64) []byte {
	if Infinite(kind, n) {
		if n < 0 {
			dst = append(dst, '-')
		}
		return append(dst, "infinity"...)
	}
	t, era := ToTime(kind, n), ""
	year := t.Year()
	if year < 1 {
		year, era = 1-year, " BC"
	}
	dst = t.AppendFormat(fmt.Appendf(dst, "%04d", year), "-01-02")
	if kind != Date {
		dst = t.AppendFormat(dst, " 15:04:05.999999")
	}
	if kind == TimestampTZ {
		dst = append(dst, "+00"...)
	}
	return append(dst, era...)
}
