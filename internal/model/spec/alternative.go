package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// MaxAlternatives bounds those of one task.
const MaxAlternatives = 16

// Choices returns a process's needs and then its alternatives, so that each is at its number.
func Choices(process *pb.Template) []*pb.Resources {
	return append([]*pb.Resources{process.Needs}, process.Alternatives...)
}

// checkAlternatives takes a task that is otherwise sound.
func checkAlternatives(task *pb.Template, inCluster bool) error {
	hasSome := func(t *pb.Template) bool { return len(t.Alternatives) > 0 }
	switch {
	case !hasSome(task) && !slices.ContainsFunc(Templates(task), hasSome):
		return nil
	case inCluster:
		return errors.New(`a cluster cannot have alternatives ("or")`)
	case task.Gang != nil:
		return errors.New(`a gang cannot have alternatives ("or"): only a task of one process can`)
	case len(task.Alternatives) > MaxAlternatives:
		return fmt.Errorf("a task may have at most %d alternatives, not %d", MaxAlternatives, len(task.Alternatives))
	}
	choices := Choices(task)
	for number := 1; number < len(choices); number++ {
		if err := checkAlternative(choices[number], choices[:number]); err != nil {
			return fmt.Errorf("alternative %d: %w", number, err)
		}
	}
	return nil
}

// misspellings would pass for named resources, which no node has. The alternative would then never be used.
var misspellings = map[string]string{
	"cpu": "cpus", "cpus": "cpus", "gpu": "gpus", "gpus": "gpus", "mem": "mem", "memory": "mem",
}

func checkAlternative(alternative *pb.Resources, earlier []*pb.Resources) error {
	if err := checkNeeds(alternative); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(alternative.Named)) {
		_, isNeeded := earlier[0].Named[name]
		if meant := misspellings[strings.ToLower(name)]; meant != "" && !isNeeded {
			return fmt.Errorf("%q would be a named resource; did you mean %q?", name, meant)
		}
	}
	amount := resource.From(alternative)
	// Unlike Equal, this takes none of a named resource as the same as no mention of it.
	same := slices.IndexFunc(earlier, func(other *pb.Resources) bool {
		return amount.Fits(resource.From(other)) > 0 && resource.From(other).Fits(amount) > 0
	})
	switch {
	case same == 0:
		return fmt.Errorf("it is the same as the task's own needs (%s): change it, or leave it out", amount)
	case same > 0:
		return fmt.Errorf("it is the same as alternative %d (%s): change it, or leave it out", same, amount)
	}
	return nil
}
