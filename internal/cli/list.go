package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/base/text"
)

// tableRows is how many rows are aligned together, which bounds the memory that a long list takes.
const tableRows = 10_000

func jsonFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON, one object a line")
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(controlEscaper{out})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// A controlEscaper takes whole lines of JSON, and escapes the control characters that JSON allows in a string.
type controlEscaper struct{ io.Writer }

func (e controlEscaper) Write(line []byte) (int, error) {
	isHighControl := func(r rune) bool { return r >= 0x7f && r <= 0x9f }
	rest := line
	var escaped []byte
	for i := bytes.IndexFunc(rest, isHighControl); i >= 0; i = bytes.IndexFunc(rest, isHighControl) {
		r, size := utf8.DecodeRune(rest[i:])
		escaped = fmt.Appendf(escaped, `%s\u%04x`, rest[:i], r)
		rest = rest[i+size:]
	}
	if escaped != nil {
		rest = append(escaped, rest...)
	}
	_, err := e.Writer.Write(rest)
	return len(line), err
}

// itemsOf gives a whole list the form of one that is read a page at a time.
func itemsOf[T any](list []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range list {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// printList prints a table or JSON lines. headings are separated by spaces, and row returns an item's cells.
func printList[T any](a *app, asJSON bool, items iter.Seq2[T, error], headings string, row func(T) []any) error {
	out := bufio.NewWriter(a.stdout)
	var err error
	if asJSON {
		err = printJSONLines(out, items)
	} else {
		err = printTable(out, items, headings, row)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

func printJSONLines[T any](out io.Writer, items iter.Seq2[T, error]) error {
	for item, err := range items {
		if err != nil {
			return err
		}
		if err := printJSON(out, item); err != nil {
			return err
		}
	}
	return nil
}

func printTable[T any](out io.Writer, items iter.Seq2[T, error], headings string, row func(T) []any) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.ReplaceAll(headings, " ", "\t"))
	rows := 0
	for item, err := range items {
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(table, joinCells(row(item))); err != nil {
			return err
		}
		rows++
		if rows%tableRows == 0 {
			if err := table.Flush(); err != nil {
				return err
			}
		}
	}
	return table.Flush()
}

// joinCells puts a dash for an empty cell, so that the columns can be split at spaces.
func joinCells(values []any) string {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = cmp.Or(text.Printable(fmt.Sprint(value)), "-")
	}
	return strings.Join(cells, "\t")
}
