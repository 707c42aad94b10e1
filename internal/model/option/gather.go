package option

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Gather makes the entry's items, once they have been read, what --gather asks for.
func (d *Draft) Gather() (isGathered bool, err error) {
	defer d.suitKey()
	if len(d.gather) == 0 {
		return false, nil
	}
	d.ungathered = d.Entry.Items
	return true, d.gatherAfter(nil)
}

func (d *Draft) gatherAfter(earlier []string) (err error) {
	d.Entry.Items, err = spec.Gather(d.ungathered, d.gather, spec.MentionedColumns(d.Entry.Template), earlier)
	if err != nil {
		return fmt.Errorf("gather: %w", err)
	}
	return nil
}

// FitLists is for a gathered entry, once the job has all its steps. It leaves a word in its lists for each task that it
// comes after, as several rows may stand for one of those.
func (d *Draft) FitLists(job *pb.JobSpec) error {
	word, isRepeated := spec.RepeatedWord(d.Entry.Items)
	if d.ungathered == nil || !isRepeated {
		return nil
	}
	before := slices.Concat(d.Entry.After, d.Entry.AfterEach, d.Entry.AfterAny)
	var earlier []string
	for _, step := range job.Groups {
		if slices.Contains(before, step.Name) {
			earlier = append(earlier, step.Items.GetColumns()...)
		}
	}
	isShared := func(column string) bool { return spec.ColumnNamed(d.ungathered, column) >= 0 }
	switch {
	case slices.ContainsFunc(earlier, isShared):
		return d.gatherAfter(earlier)
	case len(job.After)+len(job.AfterEach)+len(job.AfterAny) > 0:
		return fmt.Errorf("gather: %q would stand twice in a list, which may be one earlier task or two: "+
			"put both steps in one job file, or leave out the rows and the grid that only repeat it", word)
	}
	return nil
}

// HasGathered is true after a Gather that had something to do.
func (d *Draft) HasGathered() bool { return d.ungathered != nil }
