package option

import (
	"bytes"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Difference names what makes two jobs different work, or returns "". A resumed job may change all else.
func Difference(old, next *pb.JobSpec) string {
	if len(old.Groups) != len(next.Groups) || old.Cluster != nil || next.Cluster != nil {
		return "the list of tasks"
	}
	if !slices.Equal(old.AfterEach, next.AfterEach) || !slices.Equal(old.AfterAny, next.AfterAny) {
		return "its --after-each or --after-any"
	}
	if !bytes.Equal(old.Directory, next.Directory) {
		return fmt.Sprintf("the folder (it was %q)", old.Directory)
	}
	for i := range old.Groups {
		if difference := entryDifference(old.Groups[i], next.Groups[i]); difference != "" {
			return difference
		}
	}
	return ""
}

func entryDifference(old, next *pb.Group) string {
	sameRole := func(a, b *pb.Role) bool { return a.Name == b.Name && a.Size == b.Size && a.Service == b.Service }
	switch {
	case old.Name != next.Name || !slices.Equal(old.After, next.After):
		return "the list of tasks"
	case !slices.EqualFunc(old.Template.Gang.GetRoles(), next.Template.Gang.GetRoles(), sameRole):
		return "the gang"
	}
	nextProcesses := spec.Templates(next.Template)
	for role, process := range spec.Templates(old.Template) {
		if !slices.EqualFunc(process.Command, nextProcesses[role].Command, bytes.Equal) {
			return "the command"
		}
		if name := changedWork(OfEntry(old, process), OfEntry(next, nextProcesses[role])); name != "" {
			return name
		}
	}
	if !proto.Equal(old.Items, next.Items) {
		return "the input"
	}
	if old.Template.Gang == nil {
		return ""
	}
	return changedWork(OfEntry(old, old.Template), OfEntry(next, next.Template))
}

func changedWork(old, next *Draft) string {
	for _, option := range Table {
		if option.IsWork && !slices.Equal(option.Get(old), option.Get(next)) {
			return "its --" + option.Name
		}
	}
	return ""
}
