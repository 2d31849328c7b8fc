package value

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"time"
)

var (
	errNotDate   = errors.New("is not a date such as 2025-01-31; write it so, or if it stands for no value, list it in null")
	errNoSuchDay = errors.New("is not a day of the calendar; if it stands for no value, list it in null")
	errNotTime   = errors.New("has no valid time of day and zone, such as 13:45:00 or 13:45:00+02")
	errShortYear = errors.New("has no four-digit year")
)

// written is a date and time as the field spells it.
type written struct {
	days      int64 // since 2000-01-01
	nanos     int64 // since midnight
	offset    int64 // seconds east of UTC
	hasOffset bool
}

func (p *Parser) readWritten(b []byte) (written, error) {
	b, bc := bytes.CutSuffix(b, []byte(" BC"))
	year, month, day, rest, err := p.readDate(b)
	if err != nil {
		return written{}, err
	}
	if year == 0 {
		return written{}, errNoSuchDay
	}
	if bc {
		year = 1 - year
	}
	days, ok := DaysOf(year, month, day)
	if !ok {
		return written{}, errNoSuchDay
	}
	w := written{days: days}
	if len(rest) > 0 && !w.readClock(rest) {
		return written{}, errNotTime
	}
	return w, nil
}

// leading reads the digits that b starts with, up to nine, and returns how many there were.
func leading(b []byte) (n, width int) {
	for width < len(b) && width < 9 && b[width]-'0' <= 9 {
		n = n*10 + int(b[width]-'0')
		width++
	}
	return n, width
}

// isoDate is the quick way to read the commonest spelling, 2025-01-31.
func isoDate(b []byte) (year, month, day int, ok bool) {
	if len(b) < 10 || b[4] != '-' || b[7] != '-' || len(b) > 10 && b[10]-'0' <= 9 {
		return 0, 0, 0, false
	}
	y1, y2, y3, y4, m1, m2, d1, d2 := b[0]-'0', b[1]-'0', b[2]-'0', b[3]-'0', b[5]-'0', b[6]-'0', b[8]-'0', b[9]-'0'
	return int(y1)*1000 + int(y2)*100 + int(y3)*10 + int(y4), int(m1)*10 + int(m2), int(d1)*10 + int(d2), max(y1, y2, y3, y4, m1, m2, d1, d2) <= 9
}

func (p *Parser) readDate(b []byte) (year, month, day int, rest []byte, err error) {
	if year, month, day, ok := isoDate(b); ok {
		return year, month, day, b[len(time.DateOnly):], nil
	}
	first, firstWidth := leading(b)
	rest = b[firstWidth:]
	if firstWidth == 8 {
		return first / 10000, first / 100 % 100, first % 100, rest, nil
	}
	if firstWidth == 5 && (len(rest) == 0 || rest[0] == '.' && bytes.Count(rest, []byte(".")) == 1) {
		return 0, 0, 0, nil, errors.New("looks like a spreadsheet's count of days; format the column as a date, and save the file again")
	}
	if firstWidth == 0 || len(rest) < 4 || rest[0] != '-' && rest[0] != '/' && rest[0] != '.' {
		return readNamedMonth(b)
	}
	second, width := leading(rest[1:])
	if width == 0 || width > 2 || len(rest) <= width+1 || rest[width+1] != rest[0] {
		return readNamedMonth(b)
	}
	rest = rest[width+2:]
	third, width := leading(rest)
	rest = rest[width:]
	switch {
	case firstWidth >= 4 && firstWidth <= 6 && width <= 2:
		return first, second, third, rest, nil
	case firstWidth > 2 || width != 4:
		return 0, 0, 0, nil, errShortYear
	case p.DateOrder == "dmy":
		return third, second, first, rest, nil
	case p.DateOrder == "mdy":
		return third, first, second, rest, nil
	}
	// Even 31/01/2025 is refused: the answer must not depend on which rows a file happens to hold.
	return 0, 0, 0, nil, errors.New(`has its year last, so the plan must say whether days or months come first; set date_order = "dmy" or "mdy"`)
}

var namedMonth = regexp.MustCompile(`^(?:([0-9]{1,2})[- ]([A-Za-z]{3,9})|([A-Za-z]{3,9}) ([0-9]{1,2})),?[- ]([0-9]{4}|[0-9]{2}\b)`)

func readNamedMonth(b []byte) (year, month, day int, rest []byte, err error) {
	if m := namedMonth.FindSubmatch(b); m != nil {
		name := strings.ToLower(string(m[2]) + string(m[3]))
		day, _ = leading([]byte(string(m[1]) + string(m[4])))
		year, _ = leading(m[5])
		for month := time.January; month <= time.December; month++ {
			if !strings.HasPrefix(strings.ToLower(month.String()), name) {
				continue
			}
			if len(m[5]) < 4 {
				return 0, 0, 0, nil, errShortYear
			}
			return year, int(month), day, b[len(m[0]):], nil
		}
	}
	return 0, 0, 0, nil, errNotDate
}

func (w *written) readClock(b []byte) bool {
	if b[0] != ' ' && b[0] != 'T' {
		return false
	}
	clock, parts, b := colonParts(skipBlanks(b[1:]))
	if parts < 2 || clock[1] > 59 || clock[2] > 59 {
		return false
	}
	if parts == 3 && len(b) > 1 && (b[0] == '.' || b[0] == ',') {
		fraction, width := leading(b[1:])
		b = b[1+width:]
		for w.nanos = int64(fraction); width < 9; width++ {
			w.nanos *= 10
		}
	}
	if b = skipBlanks(b); len(b) >= 2 && b[1]|0x20 == 'm' && (b[0]|0x20 == 'a' || b[0]|0x20 == 'p') {
		if clock[0] < 1 || clock[0] > 12 {
			return false
		}
		if clock[0] %= 12; b[0]|0x20 == 'p' {
			clock[0] += 12
		}
		b = skipBlanks(b[2:])
	}
	w.nanos += int64(clock[0]*3600+clock[1]*60+clock[2]) * 1e9
	return clock[0] < 24 && (len(b) == 0 || w.readOffset(b))
}

func (w *written) readOffset(b []byte) bool {
	w.hasOffset = true
	if b[0] != '+' && b[0] != '-' {
		return string(b) == "Z" || string(b) == "UTC" || string(b) == "GMT"
	}
	clock, parts, rest := colonParts(b[1:])
	if n, width := leading(b[1:]); width == 4 {
		clock, parts, rest = [3]int{n / 100, n % 100}, 2, b[5:]
	}
	if w.offset = int64(clock[0]*3600 + clock[1]*60 + clock[2]); b[0] == '-' {
		w.offset = -w.offset
	}
	return parts > 0 && len(rest) == 0 && clock[0] < 16 && clock[1] < 60 && clock[2] < 60
}

// colonParts reads up to three short numbers with colons between them.
func colonParts(b []byte) (clock [3]int, parts int, rest []byte) {
	for rest = b; parts < 3; b = rest[1:] {
		n, width := leading(b)
		if width == 0 || width > 2 {
			break
		}
		clock[parts], rest = n, b[width:]
		if parts++; len(rest) == 0 || rest[0] != ':' {
			break
		}
	}
	return clock, parts, rest
}

func skipBlanks(b []byte) []byte {
	for len(b) > 0 && b[0] == ' ' {
		b = b[1:]
	}
	return b
}

var monthLengths = [...]int{0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

// DaysOf counts the days from 2000-01-01 to a date, and reports whether the date exists.
func DaysOf(year, month, day int) (int64, bool) {
	if month < 1 || month > 12 || day < 1 || year < -4712 || year > 290000 {
		return 0, false
	}
	if day > monthLengths[month] && (month != 2 || day != 29 || year%4 != 0 || year%100 == 0 && year%400 != 0) {
		return 0, false
	}
	// Years start in March here, which puts the leap day last, and in 4801 BC, which keeps them positive.
	if year += 4800; month < 3 {
		year, month = year-1, month+12
	}
	return int64(365*year+year/4-year/100+year/400+(153*(month-3)+2)/5+day) - 2483590, true
}
