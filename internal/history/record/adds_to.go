package record

import (
	"bytes"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A replay of some of a job's tasks adds to the output files that they shared with the others, and does not empty
// them. A replay of that replay must do the same, so the manifest lists those files under adds-to.

func redirectsOf(job *pb.JobSpec) (redirects []*pb.Redirect) {
	for _, group := range job.Groups {
		for _, process := range spec.Templates(group.Template) {
			redirects = append(redirects, process.Stdout, process.Stderr)
		}
	}
	return slices.DeleteFunc(redirects, func(redirect *pb.Redirect) bool { return redirect == nil })
}

// addedTo lists the files that a job adds to.
func addedTo(job *pb.JobSpec) (paths [][]byte) {
	if job.ReplayOf == "" {
		return nil
	}
	for _, redirect := range redirectsOf(job) {
		if redirect.Collected && !redirect.Fresh {
			paths = append(paths, redirect.Path)
		}
	}
	return slices.CompactFunc(paths, bytes.Equal)
}

// markAddedTo undoes addedTo.
func markAddedTo(job *pb.JobSpec, paths [][]byte) {
	for _, redirect := range redirectsOf(job) {
		redirect.Collected = slices.ContainsFunc(paths, func(path []byte) bool {
			return bytes.Equal(path, redirect.Path)
		})
	}
}
