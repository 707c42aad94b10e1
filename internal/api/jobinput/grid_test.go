package jobinput

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// cellsOf has a line for each entry, with its columns and its cells. An error takes the place of all.
func cellsOf(file string, gridFlags ...string) string {
	in := Input{File: "job.toml", Files: map[string][]byte{
		"job.toml": []byte(file), "t.csv": []byte("s,n\na,1\nb,\n"), "lines": []byte("x y\n"),
	}}
	grid, _ := option.Named(option.Grid)
	for _, value := range gridFlags {
		in.Flags = append(in.Flags, option.Setting{Option: grid, Value: value})
	}
	job, err := in.Job()
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, entry := range job.Groups {
		var cells [][]byte
		for number := range entry.Items.GetRows() {
			cells = append(cells, spec.Row(entry.Items, number)...)
		}
		lines = append(lines, fmt.Sprintf("%s %s", entry.Items.GetColumns(), bytes.Join(cells, []byte("|"))))
	}
	return strings.Join(lines, "\n")
}

func TestAGridKeepsItsOrderAndSpellingInEveryFormOfTOML(t *testing.T) {
	for _, file := range []string{
		"command = 'a'\ngrid = {z = [0.10, 1e-3], a = '01-01'}",
		"command = 'a'\ngrid.z = [0.10, # first\n 1e-3]\ngrid.'a' = ['01']",
		"command = 'a'\n[grid]\nz = '0.10,1e-3'\na = '01'",
		"command = 'a'\ngrid = ['z=0.10,1e-3', 'a=01']",
		"grid = {b = 1}\n[[task]]\ncommand = 'a'\n[task.grid]\nz = [0.10, 1e-3]\na = '01'",
		"task = [{command = 'a', grid = {z = [0.10, 1e-3], a = '01'}}]",
	} {
		if got := cellsOf(file); got != "[z a] 0.10,01|0.10|01|1e-3,01|1e-3|01" {
			t.Errorf("%s\ngot %s", file, got)
		}
	}
}

func TestAFlagChangesOneAxisAndATaskReplacesAll(t *testing.T) {
	const file = "command = 'a'\ngrid = {z = '1-9', a = true}\n[[task]]\nname = 'p'\n" +
		"[[task]]\nname = 'q'\ngrid = {d = [2024-01-05, '1-2', -1]}\n[[task]]\nname = 'r'\ngrid = {}"
	const want = "[z a n] 3,true,4|3|true|4\n[d] 2024-01-05|2024-01-05|1-2|1-2|-1|-1\n[] "
	if got := cellsOf(file, "n=4", "z=3"); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAGridWithOtherKeys(t *testing.T) {
	for keys, want := range map[string]string{
		"each = 't.csv'\ngrid.k = '1-2'\ncwd = '{s}'":  "[s n k] a,1|a|1|1|a,1|a|1|2|b,|b||1|b,|b||2",
		"each = 'lines'\ngrid.k = '1-2'":               "[line k] x y|x y|1|x y|x y|2",
		"grid = {k = '1-2', j = '1-3'}\ngather = 'k'":  "[k] 1|1|2|2",
		"each = 't.csv'\ngrid.k = '1-2'\ncwd = '{n}'":  "t.csv:3: {n} is empty",
		"each = 't.csv'\ngrid.S = 1\ncwd = '{n:-}'":    "gives the column S already",
		"array = '1-2'\ngrid.k = 1":                    "cannot be combined",
		"grid = {a-b = 1, a_b = 2}":                    "job.toml:2: grid: a_b is given twice",
		"grid.k = []":                                  "job.toml:2: grid: k: it has no values",
		"grid.k = [[1, 2]]":                            "job.toml:2: grid: k takes a list of numbers or strings",
		"grid.index = 1\ncwd = '{index}'":              "write {row.index} for the column",
		"grid = {a = '1-9999', b = '1-9999', c = 'x'}": "grid: 9,999 x 9,999 x 1 is more than",
		"commands = 'lines'":                           `job.toml:2: "command" and "commands" cannot be combined`,
	} {
		if got := cellsOf("command = 'a'\n" + keys); !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s\nwant %s", keys, got, want)
		}
	}
}
