package spec

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// checkTargets refuses a job in which two tasks stage a file out to one place, unless one comes after the other. What goes into
// a folder is not known yet, and is checked when it arrives.
func checkTargets(job *pb.JobSpec) error {
	numbers := groupsWith(job, func(task *pb.Template) bool { return len(task.StageOut) > 0 })
	if len(numbers) == 0 {
		return nil
	}
	layout, writers := NewLayout(job), map[string]uint32{}
	after, _ := Dependencies(job)
	for _, number := range numbers {
		group := job.Groups[number]
		for p, values := range processes(layout, number, len(numbers) == 1) {
			for _, target := range fileTargets(Staged{group.Template, group.Items, values}, p) {
				path := under(string(job.Directory), target)
				other, taken := writers[path]
				writers[path] = p.slot
				if !taken || other == p.slot || isFolder(path) || areOrdered(after, layout.Group(other), number) {
					continue
				}
				return &GroupError{number, group.Name, "stage-out", fmt.Errorf("tasks %d and %d would both stage out to %s, and one's file would be lost: "+
					"put {index} or a column in its name, or end the source with / if it is a folder", layout.Index(other), layout.Index(p.slot), target)}
			}
		}
	}
	return nil
}

// fileTargets leaves out the outputs that are written as folders.
func fileTargets(staged Staged, p process) (targets []string) {
	for number := range staged.Template.StageOut {
		passage, err := staged.Passage(true, &pb.StagedFile{Number: uint32(number), Role: uint32(p.role), Rank: uint32(p.rank)})
		if err == nil && !strings.HasSuffix(passage.Inside, "/") {
			targets = append(targets, passage.Outside)
		}
	}
	return targets
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func areOrdered(after [][]int, a, b int) bool {
	return comesAfter(after, b, a) || comesAfter(after, a, b)
}

func comesAfter(after [][]int, later, earlier int) bool {
	seen := map[int]bool{}
	for open := slices.Clone(after[later]); len(open) > 0; open = open[1:] {
		if open[0] == earlier {
			return true
		}
		if !seen[open[0]] {
			seen[open[0]], open = true, append(open, after[open[0]]...)
		}
	}
	return false
}
