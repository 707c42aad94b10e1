package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// tables measures the whole `muster run --dry-run --each`, which reads and checks each row.
func (b *bench) tables() error {
	const rowsIn20MB = 190_000
	var contenders []contender
	for _, table := range []struct {
		name  string
		rows  int
		write func(io.Writer, int)
	}{
		{"200MB.csv", 10 * rowsIn20MB, writeWideTable},
		{"20MB.csv", rowsIn20MB, writeWideTable},
		{"sparse.jsonl", 20_000, writeSparseLines},
	} {
		path := filepath.Join(b.scratch, table.name)
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		buffered := bufio.NewWriter(file)
		table.write(buffered, b.scaled(table.rows))
		if err := errors.Join(buffered.Flush(), file.Close()); err != nil {
			return err
		}
		contenders = append(contenders, contender{table.name, func() (figures, error) { return b.readTable(path) }})
	}
	return b.compare("a table of 50 columns, and JSON lines with 900 keys", []string{elapsed, clientPeak}, contenders...)
}

func writeWideTable(file io.Writer, rows int) {
	_, _ = fmt.Fprint(file, "id")
	for column := range 49 {
		_, _ = fmt.Fprint(file, ",c", column)
	}
	for row := range rows {
		_, _ = fmt.Fprintf(file, "\n%d%s", row, strings.Repeat(",1", 49))
	}
}

func writeSparseLines(file io.Writer, rows int) {
	for row := range rows {
		_, _ = fmt.Fprintf(file, `{"id": %d, "k%d": 1}`+"\n", row, row%900)
	}
}

func (b *bench) readTable(path string) (figures, error) {
	command := b.newDeployment().command("run", "--dry-run", "--each", path, "--", "echo", "{id}")
	began := time.Now()
	peak, err := runForPeak(command)
	return figures{elapsed: milliseconds(time.Since(began)), clientPeak: peak}, err
}
