package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Earlier has the numbers of the groups that one comes after, in each of the three ways.
type Earlier struct{ After, AfterEach, AfterAny []int }

// Dependencies returns what each group comes after. It refuses unknown names and cycles.
func Dependencies(job *pb.JobSpec) ([]Earlier, error) {
	numbers := make(map[string]int, len(job.Groups))
	for number, group := range job.Groups {
		if _, taken := numbers[group.Name]; taken {
			return nil, &GroupError{number, group.Name, "name", errors.New("an earlier task has the same name")}
		}
		numbers[group.Name] = number
	}
	all := make([]Earlier, len(job.Groups))
	edges := make([][]int, len(job.Groups))
	for number, group := range job.Groups {
		earlier := &all[number]
		for _, way := range []struct {
			key     string
			names   []string
			numbers *[]int
		}{
			{"after", group.After, &earlier.After},
			{"after-each", group.AfterEach, &earlier.AfterEach},
			{"after-any", group.AfterAny, &earlier.AfterAny},
		} {
			found, err := findGroups(job, numbers, way.names)
			if err != nil {
				return nil, &GroupError{number, group.Name, way.key, err}
			}
			*way.numbers = found
			edges[number] = append(edges[number], found...)
		}
	}
	if cycle := findCycle(edges); cycle != nil {
		names := make([]string, len(cycle))
		for i, number := range cycle {
			names[i] = job.Groups[number].Name
		}
		err := fmt.Errorf("the dependencies form a cycle: %s", text.Shorten(strings.Join(names, " after "), 300))
		return nil, &GroupError{cycle[0], names[0], "after", err}
	}
	return all, nil
}

func findGroups(job *pb.JobSpec, numbers map[string]int, names []string) (found []int, _ error) {
	for _, name := range names {
		number, known := numbers[name]
		if !known {
			return nil, fmt.Errorf("it comes after %q, but no task has that name%s", name, text.Suggest(name, groupNames(job)))
		}
		found = append(found, number)
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

func checkDependencies(job *pb.JobSpec) error {
	all, err := Dependencies(job)
	for number, earlier := range all {
		later := job.Groups[number]
		for _, other := range earlier.AfterEach {
			if err := CheckMatch(later, job.Groups[other], job.ReplayOf != ""); err != nil {
				err = fmt.Errorf("it cannot come after each of %q: %w", job.Groups[other].Name, err)
				return &GroupError{number, later.Name, "after-each", err}
			}
		}
	}
	return err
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
