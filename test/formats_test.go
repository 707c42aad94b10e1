package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// Each folder has a workspace and a record that muster once wrote, and what it then said of them. None may ever be
// changed.
func TestEveryEarlierFormatOpens(t *testing.T) {
	t.Parallel()
	folders, _ := filepath.Glob("testdata/format-*")
	if len(folders) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			u := harness.New(t).With("TZ=UTC")
			u.Check(os.CopyFS(u.Home, os.DirFS(folder)))
			u.Run("sh", "-c", "mv workspace ws && chmod -R go= ws")
			answers, _ := filepath.Glob(u.Path("answers/*.jsonl"))
			u.Equal(len(answers) > 5, true)
			checkAnswers := func() {
				for _, answer := range answers {
					// The file's name is the command, with _ between its words.
					name := filepath.Base(answer)
					command := strings.Split(strings.TrimSuffix(name, ".jsonl"), "_")
					checkFieldsKept(u, u.Read("answers/"+name), command)
				}
				u.Equal(u.Muster("logs", "rows")+u.Muster("logs", "gang"), u.Read("answers/logs.txt"))
			}
			// The answers are the same with no server, and with one.
			checkAnswers()
			u.Muster("up")
			checkAnswers()

			u.Muster("up", "--here")
			u.Muster("wait", "left")
			u.Equal(u.Muster("logs", "left"), "late\n")
			u.Start("muster", "logs", "1").Expect(2, "forgotten")

			replay := u.Start("muster", "replay", "record", "--map", "/srv/campaign=.", "--json").Expect(1)
			u.Contains(replay.Stdout(), `"tasks":11,"succeeded":10,"failed":1`)
		})
	}
}

// wordedFields hold sentences, whose wording may change.
var wordedFields = []string{"reason", "earlier", "limits"}

// checkFieldsKept compares what a command prints with what it once did. It allows new fields.
func checkFieldsKept(u *harness.User, before string, command []string) {
	now := harness.List[map[string]any](u, command...)
	u.Equal(len(now), strings.Count(before, "\n"))
	for i, line := range strings.Split(strings.TrimSpace(before), "\n") {
		var fields map[string]any
		u.Check(json.Unmarshal([]byte(line), &fields))
		for name, value := range fields {
			if !slices.Contains(wordedFields, name) {
				u.Equal([]any{command, name, now[i][name]}, []any{command, name, value})
			}
		}
	}
}
