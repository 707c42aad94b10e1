package spec

import (
	"bytes"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/placeholder"
)

// Difference names what makes two jobs different work, or returns "". Resources, limits and the inherited
// environment are only settings: a resumed job may change them.
func Difference(old, next *pb.JobSpec) string {
	if len(old.Groups) != len(next.Groups) {
		return "the list of tasks"
	}
	if !bytes.Equal(old.Directory, next.Directory) {
		return fmt.Sprintf("the folder (it was %q)", old.Directory)
	}
	for i, a := range old.Groups {
		b := next.Groups[i]
		switch {
		case a.Name != b.Name || !slices.Equal(a.After, b.After):
			return "the list of tasks"
		case a.Template.Shell != b.Template.Shell || !slices.EqualFunc(a.Template.Command, b.Template.Command, bytes.Equal):
			return "the command"
		case !slices.EqualFunc(a.Template.Env, b.Template.Env, bytes.Equal) || !bytes.Equal(a.Template.Cwd, b.Template.Cwd):
			return "the command's --env or --cwd"
		case !slices.EqualFunc(a.Array, b.Array, func(x, y *pb.IndexRange) bool { return proto.Equal(x, y) }):
			return "the array"
		case !proto.Equal(a.Items, b.Items):
			return "the input"
		}
	}
	return ""
}

// MarkSharedFiles makes tasks append to a --stdout or --stderr file that several of them write, so that none
// erases another's output. A file that one task has to itself starts empty at each attempt.
func MarkSharedFiles(job *pb.JobSpec) {
	layout := NewLayout(job)
	writers := map[string]fileWriter{}
	for number, group := range job.Groups {
		for _, redirect := range []*pb.Redirect{group.Template.Stdout, group.Template.Stderr} {
			if redirect == nil {
				continue
			}
			names, _ := placeholder.NewNames(group.Items != nil, group.Items.GetColumns())
			file, _ := names.Parse(string(redirect.Path))
			folder, _ := names.Parse(string(group.Template.Cwd))
			if bytes.HasPrefix(redirect.Path, []byte("/")) {
				folder = nil
			}
			span := layout.Span(number)
			if group.Items == nil && span.Len() > 1 {
				// An array may be too long to list, and its paths differ exactly if they hold the index.
				redirect.Append = redirect.Append || !file.UsesIndex() && !folder.UsesIndex()
				span.End = span.Start + 1
			}
			for slot := span.Start; slot < span.End; slot++ {
				values := placeholder.Values{Index: layout.OwnIndex(slot), Row: layout.Row(slot)}
				path := folder.Fill(values) + "/" + file.Fill(values)
				if other, taken := writers[path]; taken && other.slot != slot {
					other.redirect.Append, redirect.Append = true, true
				}
				writers[path] = fileWriter{slot, redirect}
			}
		}
	}
}

type fileWriter struct {
	slot     uint32
	redirect *pb.Redirect
}
