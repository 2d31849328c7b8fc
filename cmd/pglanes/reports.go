package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"pglanes/loadtest/report"
	"pglanes/loadtest/result"
)

// reportFiles are the reports asked for beside the table.
type reportFiles struct{ json, html string }

const standardOutput = "-"

func (f *reportFiles) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.json, "json", "", "write the result as JSON to this `file`; - prints it in place of the table")
	cmd.Flags().StringVar(&f.html, "html", "", "write a self-contained report with charts to this `file`")
}

// check fails before a long run, not after it, if a report cannot be written. It spoils no earlier report, and none of the inputs.
func (f *reportFiles) check(inputs ...string) error {
	for _, path := range []string{f.json, f.html} {
		if path == "" || path == standardOutput {
			continue
		}
		if slices.ContainsFunc(inputs, func(input string) bool { return sameFile(input, path) }) {
			return usagef("the report would overwrite %s, which the test reads", path)
		}
		_, statErr := os.Lstat(path)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return usagef("cannot write the report: %v", err)
		}
		if file.Close(); statErr != nil {
			defer os.Remove(path)
		}
	}
	if f.json != "" && f.json == f.html || sameFile(f.json, f.html) {
		return usagef("--json and --html name the same file")
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// printsReport reports whether one of the reports takes the place of the table.
func (f *reportFiles) printsReport() bool {
	return f.json == standardOutput || f.html == standardOutput
}

func (f *reportFiles) write(stdout io.Writer, r *result.Report) (err error) {
	if !f.printsReport() {
		err = report.Table(stdout, r)
	}
	return errors.Join(err, writeReport(stdout, f.json, report.JSON, r), writeReport(stdout, f.html, report.HTML, r))
}

func writeReport(stdout io.Writer, path string, format func(io.Writer, *result.Report) error, r *result.Report) error {
	switch path {
	case "":
		return nil
	case standardOutput:
		return format(stdout, r)
	}
	var text bytes.Buffer
	if err := format(&text, r); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}
