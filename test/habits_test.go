package test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

var (
	habitRow = regexp.MustCompile("(?m)^\\| `([^`]+)` \\| `([^`]+)`")
	longFlag = regexp.MustCompile(`--[a-z][a-z-]+`)
)

// habitOutputs has what each muster command of the table prints, sorted, by a part of the GNU command beside it.
var habitOutputs = [][2]string{
	{"--dry-run", "wc -l data/a.txt|wc -l data/b.txt"},
	{"wc -l", "1 data/b.txt|2 data/a.txt"},
	{".sorted", ""},
	{"{//}", "data/a a.txt data a|data/b b.txt data b"},
	{"seq", "1|10|2|3|4|5|6|7|8|9"},
	{"{1} {2}", "1 1|1 2|1 3|1 4|1 5|2 1|2 2|2 3|2 4|2 5"},
	{"--header", "liver a"},
	{"commands.txt", "one"},
	{"--tag", "[0] x|[0] y|[1] z"},
	{"--results", ""},
}

func TestTheTableForGNUParallelsUsers(t *testing.T) {
	u := harness.New(t)
	for name, content := range map[string]string{
		"files.txt": "data/a.txt\ndata/b.txt\n", "data/a.txt": "y\nx\n", "data/b.txt": "z\n",
		"samples.csv": "sample,reads\nliver,data/a.txt\n", "commands.txt": "echo one\n",
	} {
		u.Write(name, content)
	}
	page, err := os.ReadFile("../docs/parallel.md")
	u.Check(err)
	help := u.Muster("run", "--help")
	isMissing := func(flag string) bool { return !strings.Contains(help, flag) }
	for _, row := range habitRow.FindAllStringSubmatch(string(page), -1) {
		theirs, ours := row[1], strings.ReplaceAll(row[2], `\|`, "|")
		if slices.ContainsFunc(longFlag.FindAllString(ours, -1), isMissing) {
			t.Log("not run, for a flag that this build lacks:", ours)
			continue
		}
		got := u.Run("bash", "-e", "-o", "pipefail", "-c", ours)
		i := slices.IndexFunc(habitOutputs, func(output [2]string) bool { return strings.Contains(theirs, output[0]) })
		if i < 0 {
			u.Contains(got, "succeeded")
		} else {
			u.Equal(strings.Join(harness.SortedLines(got), "|"), habitOutputs[i][1])
		}
		if strings.Contains(theirs, ".sorted") {
			u.Equal(u.Read("data/a.sorted"), "x\ny\n")
			u.Run("rm", "data/a.sorted", "data/b.sorted")
		}
	}
	u.Equal(u.Read("out/b"), "z\n")
}
