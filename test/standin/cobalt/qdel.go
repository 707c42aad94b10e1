package main

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

// qdel says nothing of ids that it does not know, and exits 0.
func qdel(args []string) {
	_, ids := optparse("d/debug", args)
	if len(ids) == 0 {
		site.Fail(1, "No Jobid(s) given\n\nUsage: qdel [options] <jobid1> [ ... <jobidN>]")
	}
	for _, id := range ids {
		if _, err := strconv.Atoi(id); err != nil {
			site.Fail(1, "jobid must be an integer: %s", id)
		}
	}
	rows := [][]string{{"JobID", "User"}}
	site.Check(site.Update(func(jobs *[]*job) {
		for _, j := range *jobs {
			if j.State == ended || !slices.Contains(ids, j.id()) {
				continue
			}
			rows = append(rows, []string{j.id(), j.User})
			if j.Started.IsZero() {
				j.State = ended
			} else if j.State != "exiting" {
				j.State = "killing"
			}
		}
	}))
	if len(rows) > 1 {
		fmt.Println("      Deleted Jobs")
		printTable(rows)
	}
}
