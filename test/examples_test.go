package test

import (
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// exampleIn returns an example, and checks that a page of the manual shows it.
func exampleIn(u *harness.User, name, page string) string {
	example, err := os.ReadFile("../examples/" + name)
	u.Check(err)
	manual, err := os.ReadFile("../docs/" + page)
	u.Check(err)
	_, afterComment, _ := strings.Cut(string(example), "\n")
	u.Contains(string(manual), afterComment)
	return string(example)
}

func TestTheManualsJobFile(t *testing.T) {
	u := harness.New(t)
	u.Write("pipeline.toml", exampleIn(u, "pipeline.toml", "jobs.md"))
	u.Equal(u.Muster("run", "-f", "pipeline.toml"), "338350\n")
}
