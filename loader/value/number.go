package value

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	errNotNumber   = errors.New("is not a number; if it stands for no value, list it in null")
	errDecimalMark = errors.New(`could hold a decimal mark or a thousands separator; set decimal = "." or ","`)
	errRange       = errors.New("is out of the column's range")
)

// maxExponent keeps a short field from standing for a vast number of digits.
const maxExponent = 1000

// plainPoint returns where the point of a number such as -12.5 is, or its
// length if it has none. It returns -1 for any other spelling.
func plainPoint(b []byte) int {
	point, digits := len(b), 0
	for i, c := range b {
		switch {
		case c-'0' <= 9:
			digits++
		case c == '.' && point == len(b):
			point = i
		case c != '-' || i > 0:
			return -1
		}
	}
	if digits == 0 {
		return -1
	}
	return point
}

var (
	numberShape   = regexp.MustCompile(`^([-+]?)([0-9.,' ]*[0-9][.,]?)(?:[eE]([-+]?[0-9]+))?$`)
	groupedShape  = regexp.MustCompile(`^[1-9][0-9]{0,2}(?:[.,' ][0-9]{2,3})*[.,' ][0-9]{3}$`)
	accountsMinus = regexp.MustCompile(`^(?:\((.*)\)|(.*)-)$`)
	typography    = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2019", "'")
)

// plain rewrites a number as digits with at most a minus and a point, and returns the point's place.
func (p *Parser) plain(field []byte, doubtPoint bool) ([]byte, int, error) {
	if p.Decimal == ',' && bytes.IndexByte(field, '.') < 0 {
		if i := bytes.IndexByte(field, ','); i >= 0 {
			swapped := bytes.Clone(field)
			if swapped[i] = '.'; plainPoint(swapped) >= 0 {
				return swapped, i, nil
			}
		}
	}
	point := plainPoint(field)
	if point < 0 || point < len(field) && p.Decimal == ',' {
		return p.respell(field, doubtPoint)
	}
	if doubtPoint && p.pointMayGroup(field, point) {
		return nil, 0, errDecimalMark
	}
	return field, point, nil
}

// pointMayGroup reports whether the one mark of a number such as 1.234 could set off thousands.
func (p *Parser) pointMayGroup(number []byte, point int) bool {
	return p.Decimal == 0 && point == len(number)-4 && groupedShape.Match(bytes.TrimPrefix(number, []byte("-")))
}

// respell handles signs, as accounts write them too, thousands separators and exponents.
func (p *Parser) respell(field []byte, doubtPoint bool) ([]byte, int, error) {
	text := accountsMinus.ReplaceAllString(typography.Replace(string(field)), "-$1$2")
	m := numberShape.FindStringSubmatch(text)
	if m == nil && strings.ContainsAny(text, "0123456789") && !strings.HasPrefix(text, "#") {
		return nil, 0, errors.New("is not a plain number; write it without a currency sign, unit or other text")
	} else if m == nil {
		return nil, 0, errNotNumber
	}
	mark := "."
	if p.Decimal == ',' {
		mark = ","
	}
	whole, fraction, marked := strings.Cut(m[2], mark)
	grouped := strings.ContainsAny(whole, ".,' ")
	misshapen := grouped && !groupedShape.MatchString(whole) || strings.ContainsAny(fraction, ".,' ")
	switch {
	case p.Decimal == 0 && strings.Contains(m[2], ",") && (misshapen || !marked),
		doubtPoint && !grouped && m[3] == "" && p.pointMayGroup([]byte(m[2]), len(whole)):
		return nil, 0, errDecimalMark
	case misshapen:
		return nil, 0, fmt.Errorf("is not a number with decimal = %q", mark)
	}
	whole = strings.Map(func(r rune) rune {
		if r < '0' {
			return -1
		}
		return r
	}, whole)
	if m[3] != "" {
		exponent, err := strconv.Atoi(m[3])
		if err != nil || exponent > maxExponent || exponent < -maxExponent {
			return nil, 0, errRange
		}
		at := len(whole) + exponent
		digits := strings.Repeat("0", max(-at, 0)) + whole + fraction + strings.Repeat("0", max(exponent-len(fraction), 0))
		whole, fraction = digits[:max(at, 0)], digits[max(at, 0):]
	}
	whole = strings.TrimPrefix(m[1], "+") + whole
	if fraction == "" {
		return []byte(whole), len(whole), nil
	}
	return []byte(whole + "." + fraction), len(whole), nil
}

var spreadsheetShape = regexp.MustCompile(`^-?[0-9][.,]?([0-9]*)E\+([0-9]{2})$`)

// abridged reports whether a field is a long number as a spreadsheet shows it, without its last digits.
func abridged(field []byte) bool {
	m := spreadsheetShape.FindSubmatch(field)
	if m == nil {
		return false
	}
	exponent, _ := leading(m[2])
	return len(m[1]) < exponent
}

func (p *Parser) parseInt(kind Kind, field []byte) (int64, error) {
	n, ok := shortInt(field)
	if !ok {
		if abridged(field) {
			return 0, errors.New("has lost its last digits, as a spreadsheet shows a long number; export the column as text")
		}
		digits, point, err := p.plain(field, true)
		if err != nil {
			return 0, err
		}
		if len(bytes.Trim(digits[point:], ".0")) > 0 {
			return 0, errors.New("is not a whole number")
		}
		if n, err = strconv.ParseInt(string(digits[:point]), 10, 64); err != nil {
			return 0, errRange
		}
	}
	if !fits(kind, n) {
		return 0, errRange
	}
	return n, nil
}

func fits(kind Kind, n int64) bool {
	return kind == Int8 || kind == Int4 && n == int64(int32(n)) || n == int64(int16(n))
}

// PlainInt is the quick way to read the commonest field, bare digits for an integer column. If it reports false, use Parse.
func PlainInt(kind Kind, field []byte) (int64, bool) {
	n, ok := shortInt(field)
	return n, ok && fits(kind, n)
}

// shortInt reads an integer that cannot overflow.
func shortInt(b []byte) (int64, bool) {
	sign := int64(1)
	if len(b) > 0 && b[0] == '-' {
		sign, b = -1, b[1:]
	}
	var n int64
	for _, c := range b {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return sign * n, len(b) > 0 && len(b) <= 18
}

// special returns the server's spelling of NaN or an infinity, and "" for all else.
func special(field []byte) string {
	switch strings.ToLower(string(field)) {
	case "nan":
		return "NaN"
	case "inf", "+inf", "infinity", "+infinity":
		return "Infinity"
	case "-inf", "-infinity":
		return "-Infinity"
	}
	return ""
}

func (p *Parser) parseFloat(kind Kind, field []byte) (int64, error) {
	digits, _, err := p.plain(field, p.DoubtPoint)
	if err != nil {
		if digits = []byte(special(field)); len(digits) == 0 {
			return 0, err
		}
	}
	size := 64
	if kind == Float4 {
		size = 32
	}
	f, err := strconv.ParseFloat(string(digits), size)
	if err != nil || f == 0 && bytes.ContainsAny(digits, "123456789") {
		return 0, errRange
	}
	return int64(math.Float64bits(f)), nil
}

// The most digits that a numeric holds before and after the point.
const (
	maxWhole    = 131072
	maxFraction = 16383
)

func (p *Parser) parseNumeric(modifier int32, field []byte) ([]byte, error) {
	digits, point, err := p.plain(field, p.DoubtPoint)
	if err != nil {
		if s := special(field); s != "" && s != "NaN" && modifier >= 4 {
			return nil, errRange
		} else if s != "" {
			return []byte(s), nil
		}
		return nil, err
	}
	if point > maxWhole || len(digits)-point > maxFraction {
		return nil, errRange
	}
	if modifier < 4 {
		return digits, nil
	}
	precision := int(modifier-4) >> 16
	scale := (int(modifier-4)&0x7ff ^ 1024) - 1024
	if point > precision-scale && len(bytes.TrimLeft(digits[:point], "-0")) > max(precision-scale, 0) {
		return nil, errRange
	}
	switch end := point + 1 + max(scale, 0); {
	case end >= len(digits):
	case !p.Round && !harmless(digits, end):
		return nil, fmt.Errorf("has more than the column's %d decimal places; set round = true to round it", max(scale, 0))
	case scale >= 0: // here and not on the server, so that keys are compared as they are stored
		digits = rounded(digits, point, end)
	}
	return digits, nil
}

var currencySigns = regexp.MustCompile(`\pZ?\p{Sc}\pZ?`)

// parseMoney reads a number that may have a currency's sign.
func (p *Parser) parseMoney(field []byte) ([]byte, error) {
	const modifier = 19<<16 | 2 + 4 // that of numeric(19, 2)
	return p.parseNumeric(modifier, TrimSpace(currencySigns.ReplaceAll(field, nil)))
}

// rounded drops the digits from end on, and rounds half away from zero as the server does.
func rounded(digits []byte, point, end int) []byte {
	up := digits[end] >= '5'
	if end == point+1 {
		end = point
	}
	if digits = digits[:end]; !up {
		if end == 0 || digits[end-1] == '-' {
			return []byte("0")
		}
		return digits
	}
	digits = bytes.Clone(digits)
	i := end - 1
	for ; i >= 0 && digits[i] != '-'; i-- {
		if digits[i] == '9' {
			digits[i] = '0'
		} else if digits[i] != '.' {
			digits[i]++
			return digits
		}
	}
	return slices.Insert(digits, i+1, '1')
}

// harmless reports whether the digits from end on are zeros, or only the noise
// that printing a binary float leaves after 15 digits, as in 134.80000000000001.
func harmless(digits []byte, end int) bool {
	dropped := digits[end:]
	if len(bytes.TrimLeft(dropped, "0")) == 0 {
		return true
	}
	significant := bytes.TrimLeft(digits, "-0.")
	noise := len(significant) - bytes.Count(significant, []byte(".")) - 15
	if noise < 1 || noise >= len(dropped) {
		return false
	}
	exact := dropped[:len(dropped)-noise]
	return len(bytes.TrimLeft(exact, "0")) == 0 || len(bytes.TrimLeft(exact, "9")) == 0
}
