package jobinput

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/spec"
)

func addTransfer(list *[]string, s string) error {
	_, err := spec.ParseTransfer(s)
	*list = append(slices.Clip(*list), s)
	return err
}

// warnOfLosses points out files that a checked task would write, and that nobody would see.
func (in *Input) warnOfLosses(t client.TaskSpec) {
	if len(t.StageIn)+len(t.StageOut) == 0 {
		return
	}
	var kept []string
	many := strings.ContainsAny(t.Array, ",-") || t.Each != nil && len(t.Each.Values) > 1
	for _, written := range t.StageOut {
		transfer, _ := spec.ParseTransfer(written)
		source, target := string(transfer.Source), string(transfer.Target)
		if kept = append(kept, source); target == "" || strings.HasSuffix(target, "/") {
			target += filepath.Base(source)
		}
		if many && !strings.Contains(target+filepath.Base(source), "{") && !strings.HasSuffix(source, "/") {
			in.Warn(fmt.Sprintf("every task stages %s out to %s, and replaces the others' files: put {index} in the name", source, target))
		}
	}
	for _, file := range slices.Compact([]string{t.Stdout, t.Stderr}) {
		holds := func(source string) bool {
			inside, _ := filepath.Rel(source, filepath.Join(t.Cwd, file))
			return filepath.IsLocal(inside)
		}
		if file != "" && !filepath.IsAbs(file) && !filepath.IsAbs(t.Cwd) && !slices.ContainsFunc(kept, holds) {
			in.Warn(fmt.Sprintf("%s is written in the sandbox, and removed with it: add --stage-out for it", file))
		}
	}
}
