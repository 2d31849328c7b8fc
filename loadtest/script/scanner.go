package script

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// token matches the next piece of a script. Dollar quotes and block comments are not
// regular, so only their openings are matched.
var token = regexp.MustCompile(`^(?s:` +
	`[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|` +
	`--[^\n]*|/\*|\$(?:[\pL_][\pL\d_]*)?\$|` +
	`\\;|\\(?:\\\r?\n|[^\n])*|` +
	`::|:[A-Za-z_]\w*|[\pL\d_][\pL\d_$]*|\s+|.)`)

var variableUse = regexp.MustCompile(`:+[A-Za-z_]\w*`)

// scanner cuts a script into commands and statements.
type scanner struct {
	script *Script
	rest   string
	line   int
	draft
}

// draft is the statement so far.
type draft struct {
	sql         strings.Builder
	parts       []string
	slots       []int
	begins      int    // its line; 0 while it has only white space and comments
	first, last string // tokens
	brackets    int    // inside [ ], a colon may be a slice's
	parens      int    // inside ( ), a semicolon ends nothing
}

func (sc *scanner) scan() error {
	for sc.rest != "" {
		tok, err := sc.next()
		if err == nil {
			err = sc.take(tok)
		}
		if err != nil {
			return err
		}
		sc.rest = sc.rest[len(tok):]
		sc.line += strings.Count(tok, "\n")
	}
	sc.endStatement()
	return nil
}

func (sc *scanner) next() (string, error) {
	tok := token.FindString(sc.rest)
	end := len(tok)
	switch {
	case tok == "'" || tok == `"`:
		end = -1
	case tok == "/*":
		end = commentEnd(sc.rest)
	case len(tok) > 1 && tok[0] == '$':
		if end = strings.Index(sc.rest[len(tok):], tok); end >= 0 {
			end += 2 * len(tok)
		}
	}
	if end < 0 {
		return "", &Error{sc.line, tok + " is never closed"}
	}
	return sc.rest[:end], nil
}

func commentEnd(text string) int {
	depth := 0
	for i := 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func (sc *scanner) take(tok string) error {
	switch {
	case tok == ";" && sc.parens == 0:
		sc.endStatement()
		return nil
	case tok == `\;`: // pgbench's way to send two statements as one
		tok = ";"
	case tok[0] == '\\':
		sc.endStatement()
		command, _, _ := strings.Cut(strings.NewReplacer("\\\r\n", " ", "\\\n", " ").Replace(tok), "--")
		return sc.script.addCommand(strings.TrimSpace(command), sc.line)
	case strings.TrimSpace(tok) == "" || strings.HasPrefix(tok, "--") || strings.HasPrefix(tok, "/*"):
		sc.sql.WriteString(tok)
		return nil
	case len(tok) > 1 && tok[0] == ':' && tok != "::":
		if slot := slices.Index(sc.script.names, tok[1:]); slot >= 0 {
			sc.note(tok)
			sc.parts, sc.slots = append(sc.parts, sc.sql.String()), append(sc.slots, slot)
			sc.sql.Reset()
			return nil
		}
		if sc.brackets == 0 {
			return &Error{sc.line, undefined(tok[1:]).Error()}
		}
	case sc.last == ":" && sc.brackets == 0 && slices.Contains(sc.script.names, strings.Trim(tok, "'")):
		return &Error{sc.line, fmt.Sprintf("write :%s without quotes; a text is quoted for you", strings.Trim(tok, "'"))}
	case strings.EqualFold(tok, "stdin") && strings.EqualFold(sc.first+" "+sc.last, "copy from") && sc.parens == 0:
		return &Error{sc.line, "a script has no data for COPY FROM STDIN; use a workload with a load plan"}
	case strings.HasSuffix(tok, "'"):
		// pgbench would replace it, so leaving it silently would run different SQL.
		for _, use := range variableUse.FindAllString(tok, -1) {
			if slot := slices.Index(sc.script.names, use[1:]); slot >= 0 {
				example := "as in " + use + " * interval '1 day'"
				if sc.script.initial[slot].kind == textKind {
					example = "since a text is quoted for you"
				}
				return &Error{sc.line, fmt.Sprintf("%s is not replaced inside quotes; move it out, %s", use, example)}
			}
		}
	case tok == "[":
		sc.brackets++
	case tok == "]":
		sc.brackets--
	case tok == "(":
		sc.parens++
	case tok == ")":
		sc.parens = max(0, sc.parens-1)
	}
	sc.note(tok)
	sc.sql.WriteString(tok)
	return nil
}

// note follows a token of the statement that is neither white space nor a comment.
func (sc *scanner) note(tok string) {
	if sc.last = tok; sc.begins == 0 {
		sc.begins, sc.first = sc.line, tok
	}
}

func (sc *scanner) endStatement() {
	if sc.begins > 0 {
		parts := append(sc.parts, sc.sql.String()) //nolint:gocritic // sc.parts is dropped below
		parts[0] = strings.TrimLeft(parts[0], " \t\r\n")
		sc.script.steps = append(sc.script.steps, step{line: sc.begins, statement: newStatement(parts, sc.slots)})
	}
	sc.draft = draft{}
}

func undefined(name string) error {
	return fmt.Errorf(`:%s is not defined; \set it first, or add it to the workload's variables`, name)
}
