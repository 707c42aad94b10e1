package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/base/text"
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
