package spec

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// checkTargets refuses a job in which two tasks stage a file out to one place, unless one comes after the other. What
// goes into a folder is not known yet, and is checked when it arrives.
func checkTargets(job *pb.JobSpec) error {
	numbers := groupsWith(job, func(task *pb.Template) bool { return len(task.StageOut) > 0 })
	if len(numbers) == 0 {
		return nil
	}
	layout := NewLayout(job)
	// writers has the latest slot that writes to each path.
	writers := map[string]uint32{}
	after, _ := Dependencies(job)
	for _, number := range numbers {
		group := job.Groups[number]
		for p, values := range processesToCompare(layout, number, len(numbers) == 1) {
			for _, target := range fileTargets(Staged{group.Template, group.Items, values}, p) {
				path := under(string(job.Directory), target)
				other, taken := writers[path]
				writers[path] = p.slot
				if !taken || other == p.slot {
					continue
				}
				if isFolder(path) || areOrdered(after, layout.Group(other), number) {
					continue
				}
				err := fmt.Errorf("tasks %d and %d would both stage out to %s, and one's file would be lost: "+
					"put {index} or a column in its name, or end the source with / if it is a folder",
					layout.Index(other), layout.Index(p.slot), target)
				return &GroupError{number, group.Name, "stage-out", err}
			}
		}
	}
	return nil
}

// fileTargets returns where a process's outputs go. It leaves out those that are written as folders.
func fileTargets(staged Staged, p process) (targets []string) {
	for number := range staged.Template.StageOut {
		file := &pb.StagedFile{Number: uint32(number), Role: uint32(p.role), Rank: uint32(p.rank)}
		passage, err := staged.Passage(true, file)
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

func areOrdered(after []Earlier, a, b int) bool {
	return comesAfter(after, b, a) || comesAfter(after, a, b)
}

// whole has the groups of which all tasks have ended before any of the later group starts.
func (e Earlier) whole() []int { return slices.Concat(e.After, e.AfterAny) }

// comesAfter reports whether one group depends on another, directly or not.
func comesAfter(after []Earlier, later, earlier int) bool {
	seen := map[int]bool{}
	queue := after[later].whole()
	for len(queue) > 0 {
		group := queue[0]
		queue = queue[1:]
		if group == earlier {
			return true
		}
		if !seen[group] {
			seen[group] = true
			queue = append(queue, after[group].whole()...)
		}
	}
	return false
}
