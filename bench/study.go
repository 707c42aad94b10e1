package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/client"
)

// itemSteps compares three steps that wait item by item with the same three that wait for nothing.
func (b *bench) itemSteps() error {
	items := b.scaled(1_000_000)
	threeSteps := func(name string, areLinked bool) contender {
		var file strings.Builder
		for step := range 3 {
			fmt.Fprintf(&file, "[[task]]\nname = 's%d'\narray = '1-%d'\ncommand = ['work']\n", step, items)
			if areLinked && step > 0 {
				fmt.Fprintf(&file, "after-each = ['s%d']\n", step-1)
			}
		}
		return b.onNewServer(name, func(d *deployment) (figures, error) {
			if err := d.addHollowAgents(fewAgents); err != nil {
				return nil, err
			}
			return d.timeWork(3*items, func() error {
				_, err := d.runFile(file.String())
				return err
			})
		})
	}
	title := fmt.Sprintf("three steps over %d items, on hollow agents", items)
	return b.compare(title, []string{elapsed, serverPeak}, threeSteps("after-each", true), threeSteps("plain", false))
}

// resume times the whole `muster run --resume` of a sheet in which one row has changed.
func (b *bench) resume() error {
	rows := b.scaled(100_000)
	sheet := filepath.Join(b.scratch, "sheet.csv")
	run := func(d *deployment, firstInput string) (figures, error) {
		var table strings.Builder
		fmt.Fprintf(&table, "sample,input\ns0,%s\n", firstInput)
		for row := 1; row < rows; row++ {
			fmt.Fprintf(&table, "s%d,reads/s%[1]d.fastq.gz\n", row)
		}
		if err := os.WriteFile(sheet, []byte(table.String()), 0o600); err != nil {
			return nil, err
		}
		took, err := d.muster("run", "--name", "study", "--resume", "--each", sheet, "--key", "sample",
			program, "{sample}", "{input}")
		return figures{elapsed: milliseconds(took)}, err
	}
	edit := b.onNewServer("resume", func(d *deployment) (figures, error) {
		if err := d.addHollowAgents(fewAgents); err != nil {
			return nil, err
		}
		if _, err := run(d, "wrong"); err != nil {
			return nil, err
		}
		result, err := run(d, "right")
		if err != nil {
			return nil, err
		}
		return result, d.checkOnlyFirstHasRun()
	})
	return b.compare(fmt.Sprintf("a resume of %d rows, of which one has changed, on hollow agents", rows), nil, edit)
}

// checkOnlyFirstHasRun goes by the starts of the first two tasks.
func (d *deployment) checkOnlyFirstHasRun() error {
	var first, second client.Task
	if err := errors.Join(d.readJSON(&first, "tasks", "2.0"), d.readJSON(&second, "tasks", "2.1")); err != nil {
		return err
	}
	var before client.Task
	if err := d.readJSON(&before, "tasks", "1.1"); err != nil {
		return err
	}
	if !second.Started.Equal(*before.Started) || !first.Started.After(*before.Started) {
		return errors.New("the resume has run the wrong tasks")
	}
	return nil
}
