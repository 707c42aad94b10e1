package client

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/option"
)

func TestEveryJobOptionHasAField(t *testing.T) {
	// Needs, Alternatives, Each, Commands and Roles stand for these.
	covered := strings.Fields("cpus gpus mem resource or each each-format commands ranks role service")
	for _, settings := range []any{JobSpec{}, TaskSpec{}, Gang{}} {
		for field := range reflect.TypeOf(settings).Fields() {
			covered = append(covered, field.Tag.Get("flag"))
		}
	}
	for _, o := range option.Table {
		if !slices.Contains(covered, o.Name) {
			t.Errorf("no field is tagged `flag:%q`", o.Name)
		}
	}
}

func TestAProgramLinksNoAgentServerOrBatchSystem(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(linked), "/internal/api/conn\n") {
		t.Fatalf("go list gave %q and %v", linked, err)
	}
	for _, layer := range []string{"batch", "node", "server", "history", "frontend", "cli"} {
		if strings.Contains(string(linked), "muster/internal/"+layer) {
			t.Errorf("it links internal/%s", layer)
		}
	}
}
