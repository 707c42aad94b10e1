package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/text"
)

func TestArrays(t *testing.T) {
	for s, want := range map[string][]int64{
		"7": {7}, "1-3%2": {1, 2, 3}, "0-10:4": {0, 4, 8}, "9, 1-2": {1, 2, 9}, "1-3,2-5,4": {1, 2, 3, 4, 5}, "1-5:2,2-6:2,3": {1, 2, 3, 4, 5, 6},
	} {
		array, _, err := ParseArray(s)
		if err != nil {
			t.Fatal(err)
		}
		layout := NewLayout(&pb.JobSpec{Groups: []*pb.Group{{Array: array}}})
		var got []int64
		for slot := range layout.Size() {
			got = append(got, layout.Index(slot))
			if span, found := layout.Find(fmt.Sprint(layout.Index(slot))); !found || span.Start != slot {
				t.Errorf("%s: slot %d is found at %v", s, slot, span)
			}
		}
		if _, found := layout.Find("11"); found || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", s, got, want)
		}
	}
	for _, s := range []string{"", "a", "1-", "-1", "3-1", "1-5:0", "1,,2", "1-5%", "1-5%0", "99999999999999999999", "1-9000000:2,2-9000000:2"} {
		if _, _, err := ParseArray(s); err == nil {
			t.Errorf("%q was accepted", s)
		}
	}
}

func TestDependencies(t *testing.T) {
	chain := &pb.JobSpec{}
	for i := range 100_000 {
		chain.Groups = append(chain.Groups, &pb.Group{Name: fmt.Sprint("t", i), After: []string{fmt.Sprint("t", i+1)}})
	}
	last := chain.Groups[len(chain.Groups)-1]
	for after, want := range map[string]string{"t99998": "t99998 after t99999 after t99998", "t99999": "t99999 after t99999", "u1": `did you mean "t1"`} {
		last.After = []string{after}
		if _, err := Dependencies(chain); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	last.After = nil
	if _, err := Dependencies(chain); err != nil {
		t.Error(err)
	}
}

func TestOnlySharedFilesAreAppendedTo(t *testing.T) {
	items := &pb.Items{Columns: []string{"sample", "lab"}, Cells: text.Bytes([]string{"", "a", "x", "", "b", "x"})}
	array := []*pb.IndexRange{{First: 1, Last: 9, Step: 1}}
	for _, test := range []struct {
		group     *pb.Group
		cwd, path string
		shared    bool
	}{
		{&pb.Group{}, "", "out", false},
		{&pb.Group{Array: array}, "", "out", true},
		{&pb.Group{Array: array}, "", "{index}.out", false},
		{&pb.Group{Array: array}, "run{index}", "out", false},
		{&pb.Group{Array: array}, "run{index}", "/out", true},
		{&pb.Group{Items: items}, "", "{sample}.out", false},
		{&pb.Group{Items: items}, "", "{lab}.out", true},
	} {
		stdout, stderr := &pb.Redirect{Path: []byte(test.path)}, &pb.Redirect{Path: []byte(test.path)}
		test.group.Template = &pb.Template{Cwd: []byte(test.cwd), Stdout: stdout, Stderr: stderr}
		MarkSharedFiles(&pb.JobSpec{Groups: []*pb.Group{test.group}})
		if stdout.Append != test.shared || stderr.Append != test.shared {
			t.Errorf("%s in %q: append is %v and %v", test.path, test.cwd, stdout.Append, stderr.Append)
		}
	}
}
