package option

import (
	"bytes"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// SameWork reports whether two jobs have the same tasks in the same order, whatever their settings.
func SameWork(old, next *pb.JobSpec) bool {
	return bytes.Equal(old.Directory, next.Directory) && slices.EqualFunc(old.Groups, next.Groups, sameEntry)
}

func sameEntry(old, next *pb.Group) bool {
	sameRole := func(a, b *pb.Role) bool { return a.Name == b.Name && a.Size == b.Size && a.Service == b.Service }
	sameProcess := func(a, b *pb.Template) bool {
		return slices.EqualFunc(a.Command, b.Command, bytes.Equal) && sameWorkOptions(OfEntry(old, a), OfEntry(next, b))
	}
	return old.Name == next.Name && slices.Equal(old.After, next.After) &&
		slices.EqualFunc(old.Template.Gang.GetRoles(), next.Template.Gang.GetRoles(), sameRole) &&
		slices.EqualFunc(spec.Templates(old.Template), spec.Templates(next.Template), sameProcess) &&
		sameWorkOptions(OfEntry(old, old.Template), OfEntry(next, next.Template)) &&
		spec.SameItems(old.Items, next.Items)
}

func sameWorkOptions(old, next *Draft) bool {
	return !slices.ContainsFunc(Table, func(o Option) bool { return o.IsWork && !slices.Equal(o.Get(old), o.Get(next)) })
}
