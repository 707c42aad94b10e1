package record

import (
	"bytes"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A replay of some of a job's tasks adds to the files that they shared with the others. So must a replay of that replay.

func redirectsOf(job *pb.JobSpec) (redirects []*pb.Redirect) {
	for _, group := range job.Groups {
		for _, process := range spec.Templates(group.Template) {
			redirects = append(redirects, process.Stdout, process.Stderr)
		}
	}
	return slices.DeleteFunc(redirects, func(redirect *pb.Redirect) bool { return redirect == nil })
}

func addedTo(job *pb.JobSpec) (paths [][]byte) {
	for _, redirect := range redirectsOf(job) {
		if job.ReplayOf != "" && redirect.Collected && !redirect.Fresh {
			paths = append(paths, redirect.Path)
		}
	}
	return slices.CompactFunc(paths, bytes.Equal)
}

func markAddedTo(job *pb.JobSpec, paths [][]byte) {
	for _, redirect := range redirectsOf(job) {
		redirect.Collected = slices.ContainsFunc(paths, func(path []byte) bool { return bytes.Equal(path, redirect.Path) })
	}
}
