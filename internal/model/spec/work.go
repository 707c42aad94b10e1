package spec

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// KeepRedirects makes a job that resumes an old one write its files in the same way, on the node or by the server.
func KeepRedirects(old, next *pb.JobSpec) {
	for i, group := range next.Groups {
		before := Templates(old.Groups[i].Template)
		for role, process := range Templates(group.Template) {
			process.Stdout = before[role].Stdout
			process.Stderr = before[role].Stderr
		}
	}
}

// SameSettings reports whether two jobs that are the same work also have the same resources and limits.
func SameSettings(old, next *pb.JobSpec) bool {
	sameGroup := func(a, b *pb.Group) bool {
		return a.MaxRunning == b.MaxRunning && slices.Equal(a.Key, b.Key) && proto.Equal(a.Template, b.Template)
	}
	sameLimits := old.MaxRunning == next.MaxRunning && old.MaxFails == next.MaxFails &&
		old.FinishRunning == next.FinishRunning && bytes.Equal(old.OnFinish, next.OnFinish)
	return sameLimits && slices.EqualFunc(old.Groups, next.Groups, sameGroup)
}
