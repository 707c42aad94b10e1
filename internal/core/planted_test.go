package core

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var planted = flag.Bool("planted", false, "check that the random histories catch bugs, each in a build of its own")

func TestRandomHistoriesCatchPlantedBugs(t *testing.T) {
	if !*planted {
		t.Skip("it compiles the core many times: run make test-planted")
	}
	for name, bug := range map[string]struct{ file, right, wrong string }{
		"a repeated report counts twice": {"report.go", "report.Sequence <= n.sequence", "report.Sequence == 0"},
		"lost orders are not made up":    {"report.go", "len(neverArrived) > 0", "len(neverArrived) < 0"},
		"a repeated request is new":      {"submit.go", "c.remember(fact, answer{subject: j.id})", ""},
		"a node that is given up stays":  {"node.go", "case hello.Node != 0:", "case false:"},
		"a gang starts before its parts": {"gang_run.go", "placed.unready == 0", "placed.unready <= 1"},
		"gangs get the same room":        {"schedule.go", "n.free = n.free.Plus(-1, p.need)", ""},
		"state changes without a fact":   {"cancel.go", "return affected.Len()", "j.cancellations = nil; return affected.Len()"},
	} {
		t.Run(name, func(t *testing.T) {
			source, err := os.ReadFile(bug.file)
			changed, overlay := filepath.Join(t.TempDir(), bug.file), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{bug.file: changed}})
			wrong := strings.Replace(string(source), bug.right, bug.wrong, 1)
			if err = errors.Join(err, os.WriteFile(changed, []byte(wrong), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil || wrong == string(source) {
				t.Fatal("the bug cannot be planted:", err)
			}
			out, _ := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-timeout=2m", "-run", "^TestRandomHistories$", ".").CombinedOutput()
			if !strings.Contains(string(out), "--- FAIL: TestRandomHistories/seed_") {
				t.Fatalf("it was not caught:\n%s", out)
			}
		})
	}
}
