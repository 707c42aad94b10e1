package test

import (
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

func TestTheManualsJobFile(t *testing.T) {
	u := harness.New(t)
	example, err := os.ReadFile("../examples/pipeline.toml")
	u.Check(err)
	manual, err := os.ReadFile("../docs/jobs.md")
	u.Check(err)
	_, afterComment, _ := strings.Cut(string(example), "\n")
	u.Contains(string(manual), afterComment)
	u.Write("pipeline.toml", string(example))
	u.Equal(u.Muster("run", "-f", "pipeline.toml"), "338350\n")
}
