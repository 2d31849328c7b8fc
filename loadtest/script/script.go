// Package script reads the scripts that a load test runs: SQL statements with
// pgbench's \set and \sleep commands and its :name variables.
package script

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Variables are those that a script can use without setting them.
type Variables struct {
	Numbers map[string]float64
	// Choices are lists of texts. Each run of the script draws one text from each list.
	Choices map[string][]string
}

// Script is a parsed script. It is safe for concurrent use; a Client holds the state of one run.
type Script struct {
	steps   []step
	names   []string // variable names by slot
	initial []value
	choices []choice
}

type choice struct {
	slot  int
	texts []string
}

// A step is one of: a statement, an assignment or a pause.
type step struct {
	line      int
	statement *Statement
	expr      expr
	slot      int           // where an assignment puts expr
	unit      time.Duration // for a pause, what expr counts
}

// Statement is SQL with holes for variables.
type Statement struct {
	// Text has the holes written $1, $2 and so on.
	Text  string
	parts []string // the SQL around the holes
	slots []int
}

// Error is a mistake in a script.
type Error struct {
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

// clientSlot holds :client_id, which pgbench defines too.
const clientSlot = 0

// Parse reads a script. Its error is an *Error.
func Parse(text string, vars Variables) (*Script, error) {
	s := &Script{}
	s.define("client_id")
	for _, name := range slices.Sorted(maps.Keys(vars.Numbers)) {
		slot := s.define(name)
		s.initial[slot] = number(vars.Numbers[name])
	}
	for _, name := range slices.Sorted(maps.Keys(vars.Choices)) {
		slot := s.define(name)
		s.initial[slot].kind = textKind
		s.choices = append(s.choices, choice{slot, vars.Choices[name]})
	}
	if err := (&scanner{script: s, rest: text, line: 1}).scan(); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(s.steps, func(st step) bool { return st.statement != nil }) {
		return nil, &Error{1, "there is no SQL statement"}
	}
	return s, nil
}

// FirstSQL is the text of the script's first statement.
func (s *Script) FirstSQL() string {
	i := slices.IndexFunc(s.steps, func(st step) bool { return st.statement != nil })
	return s.steps[i].statement.Text
}

func (s *Script) define(name string) int {
	if slot := slices.Index(s.names, name); slot >= 0 {
		return slot
	}
	s.names, s.initial = append(s.names, name), append(s.initial, value{})
	return len(s.names) - 1
}

var (
	setCommand   = regexp.MustCompile(`(?is)^\\set\s+(\w+)\s+(\S.*)$`)
	sleepCommand = regexp.MustCompile(`(?i)^\\sleep\s+(:\w+|\d+)\s*(us|ms|s)?$`)
	sleepUnits   = map[string]time.Duration{"": time.Second, "s": time.Second, "ms": time.Millisecond, "us": time.Microsecond}
)

func (s *Script) addCommand(command string, line int) (err error) {
	st := step{line: line}
	if m := setCommand.FindStringSubmatch(command); m != nil {
		st.expr, err = s.parseExpr(m[2])
		st.slot = s.define(m[1])
	} else if m := sleepCommand.FindStringSubmatch(command); m != nil {
		st.expr, err = s.parseExpr(m[1])
		st.unit = sleepUnits[strings.ToLower(m[2])]
	} else {
		err = fmt.Errorf(`cannot run %s: the commands are \set NAME EXPRESSION and \sleep NUMBER [us|ms|s]`, command)
	}
	if err != nil {
		return &Error{line, err.Error()}
	}
	s.steps = append(s.steps, st)
	return nil
}

// Session is what a script runs against.
type Session interface {
	Run(*Statement, *Client) error
	Sleep(time.Duration) error
}

// Client is one client's variables. It is not safe for concurrent use.
type Client struct {
	id     int
	random *rand.Rand
	values []value
}

// NewClient returns the client with the given :client_id, which draws from random.
func NewClient(id int, random *rand.Rand) *Client { return &Client{id: id, random: random} }

// Failure is the error of one of a script's steps, as it runs.
type Failure struct {
	Line int
	Err  error
}

func (f *Failure) Error() string { return fmt.Sprintf("line %d: %v", f.Line, f.Err) }

func (f *Failure) Unwrap() error { return f.Err }

// Run runs the script once, and stops at the first error, which is a *Failure.
func (c *Client) Run(s *Script, session Session) error {
	c.values = append(c.values[:0], s.initial...)
	c.values[clientSlot] = integer(int64(c.id))
	for _, ch := range s.choices {
		c.values[ch.slot].text = ch.texts[c.random.IntN(len(ch.texts))]
	}
	for _, st := range s.steps {
		if err := c.take(st, session); err != nil {
			return &Failure{st.line, err}
		}
	}
	return nil
}

func (c *Client) take(st step, session Session) error {
	if st.statement != nil {
		return session.Run(st.statement, c)
	}
	v, err := st.expr(c)
	if err != nil {
		return err
	}
	if st.unit != 0 {
		return session.Sleep(time.Duration(v.float() * float64(st.unit)))
	}
	c.values[st.slot] = v
	return nil
}

// Parameters are the values of the statement's $1, $2 and so on, in text format.
func (c *Client) Parameters(st *Statement) [][]byte {
	params := make([][]byte, len(st.slots))
	for i, slot := range st.slots {
		params[i] = []byte(c.values[slot].String())
	}
	return params
}

// An E string means the same whatever standard_conforming_strings is.
var escapeText = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// Inline is the statement with its variables written as literals.
func (c *Client) Inline(st *Statement) string {
	var sql strings.Builder
	sql.Grow(len(st.Text) + 8*len(st.slots))
	for i, slot := range st.slots {
		sql.WriteString(st.parts[i])
		switch v := c.values[slot]; {
		case v.kind == textKind:
			sql.WriteString(" E'" + escapeText.Replace(v.text) + "'")
		case v.float() < 0: // after a minus sign, a bare one would start a comment
			sql.WriteString("(" + v.String() + ")")
		default:
			sql.WriteString(v.String())
		}
	}
	sql.WriteString(st.parts[len(st.slots)])
	return sql.String()
}

func newStatement(parts []string, slots []int) *Statement {
	var text strings.Builder
	for i, part := range parts {
		if i > 0 {
			text.WriteString("$" + strconv.Itoa(i))
		}
		text.WriteString(part)
	}
	return &Statement{Text: text.String(), parts: parts, slots: slots}
}
