package input

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"testing"
)

var seeds = []string{
	"id,name\n1,a\n", "Title\r\n\r\nid;name\r\n1;\"a\r\n\"\"b\"\"\"\r\n", "id|name\r1|5\" nail\r", "1, \"a\" ,b\n\"open\n2,c\n\"x\"y\n",
	"1\ta\\\tb\\\\\n2\t\\N\n\\x41\\101\\\n\\.\n",
}

func describeRecords(d Dialect, data []byte, line int64) (records []string) {
	var s Scanner
	for s.Reset(d, data, line); s.Next(); {
		if s.Err != nil { // which error depends on whether the next quote is in the same chunk
			s.Fields = nil
		}
		records = append(records, fmt.Sprintf("%d %q %v", s.Line, s.Raw, s.Fields))
	}
	return records
}

// FuzzChunks checks that where a chunk ends changes no record and no line number.
func FuzzChunks(f *testing.F) {
	for i, seed := range seeds {
		f.Add([]byte(seed), uint(len(seed)-3), uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, at uint, kind uint8) {
		d := Dialect{Delimiter: ",;|,\t "[kind%6], Text: kind%8 == 4, Padded: kind > 200}
		end := wholeRecords(new(Scanner), d, data[:at%uint(len(data)+1)])
		cut := slices.Concat(describeRecords(d, data[:end], 1), describeRecords(d, data[end:], 1+countLines(data[:end])))
		if whole := describeRecords(d, data, 1); !slices.Equal(cut, whole) {
			t.Errorf("cut at %d:\n%q\nwhole:\n%q", end, cut, whole)
		}
	})
}

// FuzzWrittenFields checks that what encoding/csv writes is read back exactly.
func FuzzWrittenFields(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed, " b", "")
	}
	f.Fuzz(func(t *testing.T, a, b, c string) {
		rows := [][]string{{a, b, c}, {c, a}}
		var file bytes.Buffer
		if err := csv.NewWriter(&file).WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		var got [][]string
		var s Scanner
		for s.Reset(Dialect{Delimiter: ','}, file.Bytes(), 1); s.Next() && s.Err == nil; {
			var row []string
			for _, field := range s.Fields {
				row = append(row, string(field.Bytes))
			}
			got = append(got, row)
		}
		if !slices.EqualFunc(got, rows, slices.Equal) {
			t.Errorf("%q gave %q, want %q", file.Bytes(), got, rows)
		}
	})
}

// FuzzDetect checks that a layout passes on all that lies below its header, and knows its line.
func FuzzDetect(f *testing.F) {
	for i, seed := range seeds {
		f.Add([]byte(seed), uint8(i))
	}
	f.Fuzz(func(t *testing.T, file []byte, kind uint8) {
		want := Expected{Names: []string{"id", "name"}, Header: []*bool{nil, new(true), new(false)}[kind%3], Text: kind&4 != 0, Listed: kind&8 != 0}
		layout, r, err := Detect(bytes.NewReader(file), want)
		if err != nil {
			return
		}
		data, _ := io.ReadAll(r)
		above, ok := bytes.CutSuffix(file, data)
		if !ok || layout.Header == nil && len(above) > 0 || len(data) > 0 && layout.Line != 1+countLines(above) {
			t.Errorf("data %q on line %d, below %q", data, layout.Line, above)
		}
	})
}

// FuzzStop compares the search by words with one by bytes.
func FuzzStop(f *testing.F) {
	f.Add([]byte("a long field\twith a tab,é\\and\x0b\x01 more;\r\nthan one word\n"), byte(','), true)
	f.Add([]byte("\xff\x80-,+,\\]\x0e\x0d01234567|89\xfc"), byte('|'), false)
	f.Fuzz(func(t *testing.T, data []byte, delimiter byte, text bool) {
		var s Scanner
		s.Reset(Dialect{Delimiter: delimiter, Text: text}, data, 1)
		want := len(data)
		for from := len(data) - 1; from >= 0; from-- {
			if s.stops[data[from]] {
				want = from
			}
			if got := s.stop(from); got != want {
				t.Fatalf("from %d, it stops at %d, not %d", from, got, want)
			}
		}
	})
}
