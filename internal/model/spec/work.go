package spec

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// KeepFileMarks gives a job that is the same work as an old one that one's way of writing its files.
func KeepFileMarks(old, next *pb.JobSpec) {
	for i, group := range next.Groups {
		before := Templates(old.Groups[i].Template)
		for role, process := range Templates(group.Template) {
			process.Stdout, process.Stderr = before[role].Stdout, before[role].Stderr
		}
	}
}

// SameSettings reports whether two jobs that are the same work also have the same resources and limits.
func SameSettings(old, next *pb.JobSpec) bool {
	sameGroup := func(a, b *pb.Group) bool { return a.MaxRunning == b.MaxRunning && proto.Equal(a.Template, b.Template) }
	return old.MaxRunning == next.MaxRunning && old.MaxFails == next.MaxFails && slices.EqualFunc(old.Groups, next.Groups, sameGroup)
}
