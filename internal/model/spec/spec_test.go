package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestArrays(t *testing.T) {
	for s, want := range map[string][]int64{
		"7":             {7},
		"1-3%2":         {1, 2, 3},
		"0-10:4":        {0, 4, 8},
		"9, 1-2":        {1, 2, 9},
		"1-3,2-5,4":     {1, 2, 3, 4, 5},
		"1-5:2,2-6:2,3": {1, 2, 3, 4, 5, 6},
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
	for _, s := range []string{
		"", "a", "1-", "-1", "3-1", "1-5:0", "1,,2", "1-5%", "1-5%0", "99999999999999999999", "1-9000000:2,2-9000000:2",
	} {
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
	for after, want := range map[string]string{
		"t99998": "t99998 after t99999 after t99998",
		"t99999": "t99999 after t99999",
		"u1":     `did you mean "t1"`,
	} {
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

func TestOnlyFilesThatNeedItAreCollected(t *testing.T) {
	items := tableOf([]string{"sample", "lab"}, "", "a", "x", "", "b", "x")
	array := []*pb.IndexRange{{First: 1, Last: 9, Step: 1}}
	overlapping := []*pb.IndexRange{{First: 9, Last: 20, Step: 1}}
	type marks struct{ collected, live bool }
	var (
		onNode = marks{}
		atEnd  = marks{collected: true}
		live   = marks{collected: true, live: true}
	)
	for _, test := range []struct {
		groups             []*pb.Group
		cwd, path, in, out string
		want               marks
	}{
		{groups: []*pb.Group{{}}, path: "out", want: onNode},
		{groups: []*pb.Group{{Array: array}}, path: "out", want: atEnd},
		{groups: []*pb.Group{{Array: array}}, path: "/dev/null", want: onNode},
		{groups: []*pb.Group{{Array: array}}, path: "{index}.out", want: onNode},
		{groups: []*pb.Group{{Array: array}}, cwd: "run{index}", path: "out", want: onNode},
		{groups: []*pb.Group{{Array: array}}, cwd: "run{index}", path: "/out", want: atEnd},
		{groups: []*pb.Group{{Array: array}}, cwd: "run{index}", path: "../out", want: atEnd},
		{groups: []*pb.Group{{Items: items}}, path: "{sample}.out", want: onNode},
		{groups: []*pb.Group{{Items: items}}, path: "{lab}.out", want: atEnd},
		{groups: []*pb.Group{{Array: array}, {Array: overlapping}}, path: "{index}.out", want: atEnd},
		{groups: []*pb.Group{{Array: array}}, path: "{index}.out", in: "data", want: live},
		{groups: []*pb.Group{{Array: array}}, path: "logs/out", out: "logs", want: onNode},
	} {
		for _, group := range test.groups {
			group.Template = &pb.Template{
				Cwd:    []byte(test.cwd),
				Stdout: &pb.Redirect{Path: []byte(test.path)},
				Stderr: &pb.Redirect{Path: []byte(test.path)},
			}
			if test.in != "" {
				group.Template.StageIn = []*pb.Transfer{{Source: []byte(test.in)}}
			}
			if test.out != "" {
				group.Template.StageOut = []*pb.Transfer{{Source: []byte(test.out)}}
			}
		}
		MarkCollectedFiles(&pb.JobSpec{Directory: []byte("/job"), Groups: test.groups}, true)
		for _, group := range test.groups {
			for _, redirect := range Redirects(group.Template) {
				got := marks{redirect.Collected, redirect.Live}
				if got != test.want {
					t.Errorf("%s in %q: got %+v, want %+v", test.path, test.cwd, got, test.want)
				}
			}
		}
	}
}

func TestValuesThatTheUserCannotHaveMeantAreRefused(t *testing.T) {
	items := tableOf([]string{"sample", "n", "mate", "note", "home"},
		"first", "a", "1", "a_2", "plain", "h",
		"second", "b", "2", " ", "x[$(reboot)]'", "h",
	)
	for _, test := range []struct {
		words []string
		want  string
	}{
		{[]string{"rm", "-r", "out/{mate}"}, "item 1: {mate} is empty"},
		{[]string{"rm", "-r", "out/{mate:-none}", "{sample}"}, ""},
		{[]string{"touch", "{sample}.{condition}"}, "{condition} is not one of the columns (sample, n, mate, note, home)"},
		{[]string{"touch", "{sample}.{Read Group:-x}"}, "{Read Group} is not one of the columns"},
		{[]string{"awk", "{print} {next} {print NR}", `\{condition}`, "{sample}"}, ""},
		{[]string{"gzip", "{.}"}, "name one, as in {home.}"},
		{[]string{"rm", "-r", "{mate//}"}, "item 1: {mate//} is empty"},
		{[]string{"touch", "{reads/.}"}, "{reads/.} is not one of the columns"},
		{[]string{"touch", "{smaple.}"}, "{smaple.} is not one of the columns"},
		{[]string{"echo", `\caption{Done.}`, "{s/a/b/}", "{1.}", `\{reads/}`, "{sample.}"}, ""},
		{[]string{"python3", "-c", "print('{note/}')"}, "item 1: {note/} stands in the text of a program"},
		{[]string{"sh", "-c", "eval echo {note.}"}, "item 1: {note.} is read by a second shell"},
		{[]string{"sh", "-c", "timeout 9 sh -c 'echo {note/.}'"}, "a second shell"},
		{[]string{"bash", "-c", "(( {note/} ))"}, "item 0: {note/} is used in the shell's arithmetic"},
		{[]string{"touch", "${sample}"}, "write {sample}, with no $"},
		{[]string{"sh", "-c", "touch out_$SAMPLE"}, "write {sample}, with no $"},
		{[]string{"sh", "-c", "train sample=${sample%.fq}"}, "write {sample}, with no $"},
		{[]string{"sh", "-c", "touch out_${index}"}, "write {index}, with no $"},
		{[]string{
			"sh", "-c", "sample={sample}; read n; for note in a; do echo $sample $n $note $HOME ${mate?} '$mate'; done",
		}, ""},
		{[]string{"bash", "-c", "[[ {note} -gt 1 ]]"}, "item 0: {note} is used in the shell's arithmetic"},
		{[]string{"bash", "-c", "(( {note} ))"}, "item 0: {note} is used in the shell's arithmetic"},
		{[]string{"bash", "-c", "echo ${list[{note}]}"}, "item 0: {note} is used in the shell's arithmetic"},
		{[]string{"bash", "-c", "[[ {n} -gt 1 && {note} = x && $(wc -l <{note}) -gt 1 ]]"}, ""},
		{[]string{"sh", "-c", "timeout 9 sh -c 'echo {note}'"}, "a second shell"},
		{[]string{"sh", "-c", `sh -c 'echo "$1"' sh {note}; sh -c {note}`}, ""},
		{[]string{"python3", "-c", "print('{note}')"}, "item 1: {note} stands in the text of a program"},
		{[]string{"sh", "-c", `python3 -c "print('{note}')"`}, "item 1: {note} stands in the text of a program"},
		{[]string{"echo", "{opt.lr}", "{a..z}"}, "{opt.lr} is not one of the columns"},
		{[]string{"sh", "-c", "rm -r out/${smaple}"}, "write {sample}, with no $"},
		{[]string{"find", "{sample}", "-exec", "rm", "{}", ";"}, "could be the item or the command's own"},
		{[]string{"sh", "-c", "ls {sample} | xargs -I{} rm {}"}, "could be the item or the command's own"},
		{[]string{"echo", `{"n": {n}, "options": {}}`}, "could be the item or the command's own"},
		{[]string{"sh", "-c", `find {} -exec grep {:-} \{} +`}, ""},
		{[]string{"sh", "-c", `trap "rm {note}.tmp" EXIT`}, "item 1: {note} is read by a second shell"},
		{[]string{"sh", "-c", "eval echo {note}"}, "item 1: {note} is read by a second shell"},
		{[]string{"sh", "-c", `echo "echo {note}" | sh`}, "item 1: {note} is read by a second shell"},
		{[]string{"sh", "-c", "bash <<E\necho {note}\nE"}, "item 1: {note} is read by a second shell"},
		{[]string{"flock", "lock", "-c", "echo {note}"}, "item 1: {note} is read by a second shell"},
		{[]string{"ssh", "{sample}", "echo", "{note}"}, "item 1: {note} is read by a second shell"},
		{[]string{
			"sh", "-c", `trap "rm {sample}.tmp" EXIT; eval {note}; flock lock echo {note}; echo "a {note}" | sh script`,
		}, ""},
		{[]string{"python3", "-c", "print({n})", "{note}"}, ""},
	} {
		err := CheckValues(&pb.JobSpec{
			Environment: text.Bytes([]string{"HOME=/home/me"}),
			Groups:      []*pb.Group{{Items: items, Template: &pb.Template{Command: text.Bytes(test.words)}}},
		})
		isAsWanted := err == nil
		if test.want != "" {
			isAsWanted = err != nil && strings.Contains(err.Error(), test.want)
		}
		if !isAsWanted {
			t.Errorf("%q: got %v, want %q", test.words, err, test.want)
		}
	}
}
