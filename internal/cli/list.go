package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

// tableRows is how many rows are aligned together, which bounds the memory that a long list takes.
const tableRows = 10_000

func jsonFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON, one object a line")
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// all adapts a call that returns a whole list.
func all[T any](list []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range list {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// printList prints a table or JSON lines. headings are separated by spaces.
func printList[T any](a *app, asJSON bool, items iter.Seq2[T, error], headings string, row func(T) []any) error {
	out := bufio.NewWriter(a.stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.ReplaceAll(headings, " ", "\t"))
	rows := 0
	for item, err := range items {
		if rows++; err == nil && asJSON {
			err = printJSON(out, item)
		} else if err == nil {
			if _, err = fmt.Fprintln(table, cells(row(item))); rows%tableRows == 0 {
				err = table.Flush()
			}
		}
		if err != nil {
			return err
		}
	}
	if !asJSON {
		_ = table.Flush()
	}
	return out.Flush()
}

func cells(values []any) string {
	words := make([]string, len(values))
	for i, value := range values {
		if words[i] = text.Printable(fmt.Sprint(value)); words[i] == "" {
			words[i] = "-"
		}
	}
	return strings.Join(words, "\t")
}

func printableLines(s string) []string {
	lines := strings.Split(strings.TrimRight(s, "\n"), "\n")
	for i, line := range lines {
		lines[i] = text.Printable(strings.ReplaceAll(line, "\t", "    "))
	}
	return lines
}

// oneLine fits a message into a table.
func oneLine(s string) string { return strings.Join(text.LastLines(s, 100), " | ") }

func optional[T any](value *T) any {
	if value == nil {
		return ""
	}
	return *value
}

// elapsed is "" before the start, and runs up to now before the end.
func elapsed(start, end *time.Time) string {
	switch {
	case start == nil:
		return ""
	case end == nil:
		return units.FormatTime(time.Since(*start))
	}
	return units.FormatTime(end.Sub(*start))
}

func size(mib int64) string {
	if mib == 0 {
		return ""
	}
	return units.FormatSize(mib)
}
