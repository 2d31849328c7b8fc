// Package spool holds rows between reading and staging, sorted into buckets.
//
// All buckets share one budget of memory and one temporary file, so that input
// spread over hundreds of partitions costs no more of either than input in one.
package spool

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
)

const (
	memoryBudget = 8 << 20
	// What a sealed spool may keep in memory, since a plan has many.
	sealedBudget = 1 << 20
	// So many bytes for one bucket, as sorted input has, are worth a write of their own.
	longRun     = 128 << 10
	entryHeader = 16
)

// Origin says where a row was read: the number of its file or slice, and its line.
type Origin int64

const lineBits = 40

// At returns the origin of a line.
func At(input int, line int64) Origin { return Origin(int64(input)<<lineBits | line) }

// Input is the number of the file or slice.
func (o Origin) Input() int { return int(o >> lineBits) }

// Line is the line of a file, or the row of a slice.
func (o Origin) Line() int64 { return int64(o) & (1<<lineBits - 1) }

// Entry is one spooled row. Its slices are valid only while it is being visited.
type Entry struct {
	Origin Origin
	Data   []byte
	Raw    []byte // the record as written, if it may be wanted for the reject file
}

// Append appends an entry in the form that Add takes.
func Append(dst []byte, origin Origin, data, raw []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(origin))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(len(data))|uint64(len(raw))<<32)
	return append(append(dst, data...), raw...)
}

// Options say where a spool goes.
type Options struct {
	Dir string // "" for the system's temporary folder
	// Persist runs a write to disk, and may repeat it while the disk is full. It may be nil.
	Persist func(write func() error) error
}

// Spool is filled by one goroutine at a time, then read by any number.
type Spool struct {
	options  Options
	buckets  []*Bucket
	buffered int
	file     *os.File
	size     int64
}

// Bucket is a sequence of entries.
type Bucket struct {
	spool   *Spool
	extents []extent
	tail    []byte
}

type extent struct {
	offset int64
	length int
}

// New returns an empty spool.
func New(o Options) *Spool { return &Spool{options: o} }

// NewBucket adds an empty bucket.
func (s *Spool) NewBucket() *Bucket {
	b := &Bucket{spool: s}
	s.buckets = append(s.buckets, b)
	return b
}

// Add appends whole entries.
func (b *Bucket) Add(entries []byte) error {
	if s := b.spool; len(entries) >= longRun && len(b.tail) == 0 && s.file != nil && s.write(b, entries) == nil {
		return nil // after a failure, the flush tries again and reports it
	}
	b.tail = append(b.tail, entries...)
	b.spool.buffered += len(entries)
	return b.spool.flushAbove(memoryBudget)
}

// Seal ends the filling, and frees memory.
func (s *Spool) Seal() error {
	err := s.flushAbove(sealedBudget)
	for _, b := range s.buckets {
		b.tail = slices.Clone(b.tail)
	}
	return err
}

func (s *Spool) flushAbove(budget int) error {
	if s.buffered <= budget {
		return nil
	}
	write := s.flush
	if s.options.Persist != nil {
		write = func() error { return s.options.Persist(s.flush) }
	}
	if err := write(); err != nil {
		return fmt.Errorf("spool (spool_dir says where it goes): %w", err)
	}
	return nil
}

// flush goes on where it stopped if it is called again after a failure.
func (s *Spool) flush() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.options.Dir, "pglanes-spool-"); err != nil {
			return err
		}
		// Where the system allows it, the file now vanishes however the process ends.
		_ = os.Remove(s.file.Name())
	}
	for _, b := range s.buckets {
		n := len(b.tail)
		if n > 0 {
			if err := s.write(b, b.tail); err != nil {
				return err
			}
			s.buffered -= n
		}
		// A buffer is kept only while it is well used, which bounds their sum.
		if b.tail = b.tail[:0]; cap(b.tail) > 2*n {
			b.tail = nil
		}
	}
	return nil
}

func (s *Spool) write(b *Bucket, entries []byte) error {
	if _, err := s.file.WriteAt(entries, s.size); err != nil {
		return err
	}
	b.extents = append(b.extents, extent{s.size, len(entries)})
	s.size += int64(len(entries))
	return nil
}

// Each visits the bucket's entries in the order that they were added.
func (b *Bucket) Each(visit func(Entry) error) error {
	var buf []byte
	for _, e := range b.extents {
		buf = slices.Grow(buf[:0], e.length)[:e.length]
		if _, err := b.spool.file.ReadAt(buf, e.offset); err != nil {
			return fmt.Errorf("spool: %w", err)
		}
		if err := each(buf, visit); err != nil {
			return err
		}
	}
	return each(b.tail, visit)
}

func each(buf []byte, visit func(Entry) error) error {
	for len(buf) > 0 {
		data := entryHeader + int(binary.LittleEndian.Uint32(buf[8:]))
		end := data + int(binary.LittleEndian.Uint32(buf[12:]))
		if err := visit(Entry{Origin(binary.LittleEndian.Uint64(buf)), buf[entryHeader:data], buf[data:end]}); err != nil {
			return err
		}
		buf = buf[end:]
	}
	return nil
}

// Close deletes the spool.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted any more
		_ = os.Remove(s.file.Name())
	}
	s.file, s.buckets = nil, nil
}

// Set is a set of origins, at one bit a line. The zero value is empty.
type Set struct{ inputs [][]uint64 }

// Add puts an origin in the set.
func (s *Set) Add(o Origin) {
	for len(s.inputs) <= o.Input() {
		s.inputs = append(s.inputs, nil)
	}
	words := &s.inputs[o.Input()]
	for int64(len(*words)) <= o.Line()/64 {
		*words = append(*words, 0)
	}
	(*words)[o.Line()/64] |= 1 << (o.Line() % 64)
}

// Has reports whether an origin is in the set.
func (s *Set) Has(o Origin) bool {
	if o.Input() >= len(s.inputs) {
		return false
	}
	words := s.inputs[o.Input()]
	return o.Line()/64 < int64(len(words)) && words[o.Line()/64]>>(o.Line()%64)&1 != 0
}
