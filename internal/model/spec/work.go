package spec

import (
	"bytes"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Difference names what makes two jobs different work, or returns "". Resources, limits and the inherited
// environment are only settings: a resumed job may change them.
func Difference(old, next *pb.JobSpec) string {
	if len(old.Groups) != len(next.Groups) || old.Cluster != nil || next.Cluster != nil {
		return "the list of tasks"
	}
	if !bytes.Equal(old.Directory, next.Directory) {
		return fmt.Sprintf("the folder (it was %q)", old.Directory)
	}
	for i, a := range old.Groups {
		b := next.Groups[i]
		switch command := commandDifference(a.Template, b.Template); {
		case a.Name != b.Name || !slices.Equal(a.After, b.After):
			return "the list of tasks"
		case command != "":
			return command
		case !slices.EqualFunc(a.Array, b.Array, func(x, y *pb.IndexRange) bool { return proto.Equal(x, y) }):
			return "the array"
		case !proto.Equal(a.Items, b.Items):
			return "the input"
		}
	}
	return ""
}

func commandDifference(a, b *pb.Template) string {
	sameRole := func(x, y *pb.Role) bool { return x.Name == y.Name && x.Size == y.Size && x.Service == y.Service }
	if !slices.EqualFunc(a.Gang.GetRoles(), b.Gang.GetRoles(), sameRole) || a.Gang.GetMpi() != b.Gang.GetMpi() {
		return "the gang"
	}
	sameTransfer := func(x, y *pb.Transfer) bool { return proto.Equal(x, y) }
	if !slices.EqualFunc(a.StageIn, b.StageIn, sameTransfer) || !slices.EqualFunc(a.StageOut, b.StageOut, sameTransfer) {
		return "the list of staged files"
	}
	others := Templates(b)
	for role, x := range Templates(a) {
		switch y := others[role]; {
		case x.Shell != y.Shell || !slices.EqualFunc(x.Command, y.Command, bytes.Equal):
			return "the command"
		case !slices.EqualFunc(x.Env, y.Env, bytes.Equal) || !bytes.Equal(x.Cwd, y.Cwd):
			return "the command's --env or --cwd"
		case !bytes.Equal(x.Stdout.GetPath(), y.Stdout.GetPath()) || !bytes.Equal(x.Stderr.GetPath(), y.Stderr.GetPath()):
			return "the --stdout or --stderr file"
		case !bytes.Equal(x.Container.GetImage(), y.Container.GetImage()):
			return "the image"
		case !slices.EqualFunc(x.Container.GetVolumes(), y.Container.GetVolumes(), func(a, b *pb.Volume) bool { return proto.Equal(a, b) }):
			return "the list of volumes"
		}
	}
	return ""
}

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
