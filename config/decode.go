package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize is far above any file that a person or a template writes.
const maxFileSize = 4 << 20

// Decode reads the TOML file at path into a new T, whose fields carry toml tags.
// Every failure is an [*Error].
func Decode[T any](path string) (*T, error) {
	text, err := read(path)
	if err != nil {
		return nil, err
	}
	return DecodeText[T](path, text)
}

// DecodeText is [Decode] for text already in memory. Errors call it name.
func DecodeText[T any](name, text string) (*T, error) {
	var tree map[string]any
	if _, err := toml.Decode(text, &tree); err != nil {
		return nil, syntaxError(name, err)
	}
	if err := checkShape("", tree, reflect.TypeFor[T]()); err != nil {
		err.File, err.Line = name, lineOf(text, err.Key)
		if misplaced(err, reflect.TypeFor[T]()) {
			err.Fix = "move it to the top of the file, above the first [table]"
		}
		return nil, err
	}
	v := new(T)
	if _, err := toml.Decode(text, v); err != nil {
		return nil, syntaxError(name, err)
	}
	return v, nil
}

// Locate fills in the line of an error that was found after decoding, from its
// file and key, and returns it. In a key, the items of a list count from 1.
func Locate(e *Error) *Error {
	if text, err := read(e.File); err == nil && e.Line == 0 {
		e.Line = lineOf(text, e.Key)
	}
	return e
}

func read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", readError(path, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(encoding.Nop.NewDecoder())), maxFileSize+1))
	if err != nil {
		return "", readError(path, err)
	}
	if len(data) > maxFileSize {
		return "", &Error{File: path, Problem: fmt.Sprintf("the file is larger than %d MB", maxFileSize>>20), Fix: "check that this is the right file"}
	}
	return string(data), nil
}

func readError(path string, err error) *Error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &Error{File: path, Problem: "cannot read the file: " + err.Error()}
}

var secretKey = regexp.MustCompile(`(^|\.)(password|url|target|source|etcd)$`)

func syntaxError(name string, err error) *Error {
	if parseErr, ok := errors.AsType[toml.ParseError](err); ok {
		e := &Error{File: name, Line: parseErr.Position.Line, Key: parseErr.LastKey, Problem: parseErr.Message}
		switch {
		case strings.Contains(e.Problem, "already been defined"):
			e.Fix = "write it once; each table of a list starts with double brackets, as in [[name]]"
		case secretKey.MatchString(e.Key): // the library's message quotes the text, which may be a password
			e.Problem, e.Fix = "cannot read the value", "put it in single quotes, on one line"
		case strings.HasPrefix(e.Problem, "invalid escape"):
			e.Fix = "put text that has a backslash in single quotes: 'one line', or '''several'''"
		case strings.HasPrefix(e.Problem, "expected value"), strings.HasPrefix(e.Problem, "expected a top-level item to end"):
			e.Fix = `text, durations and percentages go in straight quotes, as in "90s"`
		}
		return e
	}
	return &Error{File: name, Problem: err.Error()}
}
