package core

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var planted = flag.Bool("planted", false, "check that the random histories catch bugs, each in a build of its own")

// Each bug replaces the right text in a file with the wrong one.
var plantedBugs = []struct{ name, file, right, wrong string }{
	{"a repeated report counts twice", "report.go", "report.Sequence <= n.sequence", "report.Sequence == 0"},
	{"lost orders are not made up", "report.go", "len(neverArrived) > 0", "len(neverArrived) < 0"},
	{"a repeated request is new", "submit.go", "c.answers.keep(j.request,", "c.answers.keep(\"\","},
	{"a node that is given up stays", "session.go", "case hello.Node != 0:", "case false:"},
	{"a gang starts before its parts", "gang_run.go", "placed.unready == 0", "placed.unready <= 1"},
	{"gangs get the same room", "sched/room.go", "r.free = r.free.Plus(-1, part.Need)", ""},
	{"state changes without a fact", "retry.go", "// A retried task may", "j.started++ //"},
	{"a drained node takes work", "node.go", "n.isDrained() || n.isClosed()", "n.isClosed()"},
	{"a node that is off takes work", "node.go", "case n.offOrder() != nil:", "case false:"},
	{"a pool passes its limit", "provision/grow.go", ">= int(spec.MaxPilots)", "> int(spec.MaxPilots)"},
	{"a gang gets no pilots", "provision/gangs.go", "r.gangs.grow[c.pool] = true", ""},
	{"a pilot is left behind", "provision.go", "c.clearIfDue(p)", "_ = p"},
	{"workers outlive their head", "cluster.go", "if result.Slot == headSlot {", "if false {"},
	{"no room is held", "sched/holds.go", "if mayBeFirm || c.Priority > w.lowest {", "if false {"},
	{"room is lent for too long", "sched/backfill.go", "limit <= window:", "limit <= 2*window:"},
	{"a retried task forgets its item", "item_link.go", "free.RemoveAll(l.blocked.Common(slots))", "_ = l"},
	{"a success after a changed task stands", "resume_plan.go", "p.kept.Common(consequence.Slots)", "nil"},
	{"an overwritten success is found again", "edit_match.go", "|| isOverwritten(from)", "|| isOverwritten == nil"},
	{"a class is kept for ever", "demand.go", "c.releaseClass(v.byTemplate[key].class)", ""},
}

// caughtBy names the test for the bugs that show only as tasks take their time.
var caughtBy = map[string]string{
	"a success after a changed task stands": "TestRandomHistoriesOfEditsLeaveNoStaleSuccess",
	"an overwritten success is found again": "TestRandomHistoriesOfEditsLeaveNoStaleSuccess",
	"no room is held":                       "TestRandomHistoriesStarveNoTask",
	"room is lent for too long":             "TestRandomHistoriesBackfillByTimeDelaysNoHolder",
}

func TestRandomHistoriesCatchPlantedBugs(t *testing.T) {
	if !*planted {
		t.Skip("it compiles the core many times: run make test-planted")
	}
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			overlay := overlayWith(t, bug.file, bug.right, bug.wrong)
			test := cmp.Or(caughtBy[bug.name], "TestRandomHistories")
			out, _ := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-timeout=5m", "-ldflags=-w",
				"-run", "^"+test+"$", ".", "-rapid.checks=1000", "-rapid.shrinktime=0").CombinedOutput()
			if !regexp.MustCompile(`\[rapid\] (failed|panic) after`).Match(out) {
				t.Fatalf("it was not caught:\n%.2000s", out)
			}
		})
	}
}

// overlayWith returns the path of a file for `go test -overlay`.
func overlayWith(t *testing.T, file, right, wrong string) string {
	source, err := os.ReadFile(file)
	if err != nil || !strings.Contains(string(source), right) {
		t.Fatalf("%s does not have %q: %v", file, right, err)
	}
	changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
	replacements, _ := json.Marshal(map[string]any{"Replace": map[string]string{file: changed}})
	err = errors.Join(
		os.WriteFile(changed, []byte(strings.Replace(string(source), right, wrong, 1)), 0o600),
		os.WriteFile(overlay, replacements, 0o600),
	)
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}
