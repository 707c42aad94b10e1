package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Dependencies returns, for each group, the groups that it comes after. It refuses unknown names and cycles.
func Dependencies(job *pb.JobSpec) ([][]int, error) {
	numbers := make(map[string]int, len(job.Groups))
	for number, group := range job.Groups {
		if _, taken := numbers[group.Name]; taken {
			return nil, &GroupError{number, group.Name, "name", errors.New("an earlier task has the same name")}
		}
		numbers[group.Name] = number
	}
	after := make([][]int, len(job.Groups))
	for number, group := range job.Groups {
		for _, name := range group.After {
			earlier, known := numbers[name]
			if !known {
				err := fmt.Errorf("it comes after %q, but no task has that name%s", name, text.Suggest(name, groupNames(job)))
				return nil, &GroupError{number, group.Name, "after", err}
			}
			after[number] = append(after[number], earlier)
		}
		slices.Sort(after[number])
		after[number] = slices.Compact(after[number])
	}
	if cycle := findCycle(after); cycle != nil {
		names := make([]string, len(cycle))
		for i, number := range cycle {
			names[i] = job.Groups[number].Name
		}
		err := fmt.Errorf("the dependencies form a cycle: %s", text.Shorten(strings.Join(names, " after "), 300))
		return nil, &GroupError{cycle[0], names[0], "after", err}
	}
	return after, nil
}

func groupNames(job *pb.JobSpec) []string {
	names := make([]string, len(job.Groups))
	for i, group := range job.Groups {
		names[i] = group.Name
	}
	return names
}

// findCycle returns a path that ends where it starts, or nil. It keeps its own stack, as chains may be very long.
func findCycle(edges [][]int) []int {
	// followed counts, for each group, the edges that have been followed from it.
	followed := make([]int, len(edges))
	onPath := make([]bool, len(edges))
	var path []int
	for root := range edges {
		path = append(path, root)
		for len(path) > 0 {
			at := path[len(path)-1]
			onPath[at] = followed[at] < len(edges[at])
			if !onPath[at] {
				path = path[:len(path)-1]
				continue
			}
			next := edges[at][followed[at]]
			followed[at]++
			if onPath[next] {
				return append(path[slices.Index(path, next):], next)
			}
			path = append(path, next)
		}
	}
	return nil
}
