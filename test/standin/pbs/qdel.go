package main

import (
	"fmt"
	"os"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

// qdel returns before a running job has ended.
func qdel(args []string) (status int) {
	options, ids, ok := getopt("qdel", "W:x", args)
	if !ok || ids == nil {
		site.Fail(2, "usage:\n\tqdel [-W force|suppress_email=X] [-x] job_identifier...\n\tqdel --version")
	}
	site.Check(site.Update(func(jobs *[]*job) {
		for _, id := range ids {
			j, full, code := find("qdel", id, *jobs)
			switch {
			case j == nil:
				status = code
			case j.State == finished && !has(byLetter(options), "x"):
				fmt.Fprintln(os.Stderr, "qdel: Job has finished", full)
				status = errFinished
			case j.State == queued || j.State == held:
				j.Deleted = true
				j.State = finished
			default:
				j.Deleted = true
			}
		}
	}))
	return status
}
