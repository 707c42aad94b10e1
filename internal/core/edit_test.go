package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A study is lanes that are aligned, samples that gather their lanes, and a sum of all samples. Its tasks write files
// whose content tells all that went into them, so a stale one shows.
type study struct {
	*world
	draw draws
	// rows have a sample, a lane and an input.
	rows            [][3]string
	versions        [3]int
	hasKey, creates bool
	hasSum          bool
	files           map[string]string
	// ran has the files that tasks have set out to write since it was last cleared.
	ran []string
}

func table(columns []string, rows [][]string) *pb.Items {
	items := &pb.Items{Columns: columns}
	for _, row := range rows {
		items.Rows = append(items.Rows, spec.PackRow(strings.Join(row, ","), row))
	}
	return items
}

func (s *study) job() *pb.JobSpec {
	var rows [][]string
	for _, row := range s.rows {
		rows = append(rows, row[:])
	}
	lanes := table([]string{"sample", "lane", "input"}, rows)
	samples, err := spec.Gather(lanes, []string{"sample"}, nil, nil)
	s.check(err)
	groups := []*pb.Group{
		{Name: "align", Items: lanes, Key: []string{"sample", "lane"}},
		{Name: "merge", Items: samples, Key: []string{"sample"}, AfterEach: []string{"align"}},
		{Name: "sum", After: []string{"merge"}},
	}
	for step, words := range [][]string{{"/{sample}.{lane}", "{input}"}, {"/{sample}"}, {"/sum"}} {
		group := groups[step]
		group.Template = template(cpus(1))
		group.Template.Command = text.Bytes(append(words, fmt.Sprint("v", s.versions[step])))
		if s.creates {
			group.Template.Creates = text.Bytes(words[:1])
		}
		if !s.hasKey {
			group.Key = nil
		}
	}
	if !s.hasSum {
		groups = groups[:2]
	}
	return &pb.JobSpec{Name: "study", Directory: []byte("/"), Groups: groups}
}

// work returns the file that a task writes and, given the files that there are, its content.
func work(job *pb.JobSpec, slot uint32, files map[string]string) (path, content string) {
	previews := spec.NewPreviews(job)
	pathOf := func(slot uint32) (path, rest string) {
		lines, _ := previews.Of(slot)
		path, rest, _ = strings.Cut(lines[0], " ")
		return path, rest
	}
	path, content = pathOf(slot)
	var inputs []string
	if step := previews.Group(slot); step > 0 {
		for earlier := range (ranges.Set{previews.Span(step - 1)}).All() {
			if input, _ := pathOf(earlier); step == 2 || strings.HasPrefix(input, path+".") {
				inputs = append(inputs, input+"="+files[input])
			}
		}
	}
	slices.Sort(inputs)
	return path, fmt.Sprint(content, inputs)
}

// resume runs the study, in which one task in so many fails after it has spoiled its file.
func (s *study) resume(failsOneIn int) *job {
	request := &pb.SubmitRequest{Spec: s.job(), Resume: true}
	var missing ranges.Set
	for slot := range spec.NewLayout(request.Spec).Size() {
		if path, _ := work(request.Spec, slot, nil); s.creates && s.files[path] == "" {
			missing.Add(ranges.One(slot))
		}
	}
	request.Missing = missing.Of(0)
	response, err := s.Submit(request)
	s.check(err)
	return s.finish(s.jobs[response.Job.Id-1], failsOneIn)
}

func (s *study) finish(j *job, failsOneIn int) *job {
	s.ran = nil
	for s.settle(); !j.tasks.areFinished(); s.settle() {
		a := s.agents[0]
		path, content := work(j.spec, a.running[0].slot, s.files)
		s.ran = append(s.ran, path)
		if failsOneIn > 0 && s.draw.oneIn(failsOneIn) {
			s.files[path] = "spoiled"
			a.finish(1)
		} else {
			s.files[path] = content
			a.finish(0)
		}
	}
	return j
}

// checkFiles compares those of all successes with what a run from scratch would write.
func (s *study) checkFiles(j *job) {
	fresh := map[string]string{}
	for slot := range j.layout.Size() {
		path, content := work(j.spec, slot, fresh)
		fresh[path] = content
		if j.stateOf(slot) == succeeded && s.files[path] != content {
			s.t.Fatalf("%s counts as a success, and has %q, not %q", path, s.files[path], content)
		}
	}
}

func (s *study) edit() {
	d := s.draw
	some := d.below(len(s.rows))
	switch d.below(9) {
	case 0, 1:
		row := [3]string{pick(d, "a", "b", "c"), pick(d, "x", "y"), "i"}
		if !slices.ContainsFunc(s.rows, func(other [3]string) bool { return other[0] == row[0] && other[1] == row[1] }) {
			s.rows = slices.Insert(s.rows, some, row)
		}
	case 2:
		if len(s.rows) > 1 {
			s.rows = slices.Delete(s.rows, some, some+1)
		}
	case 3:
		s.rows[some][2] = pick(d, "i", "j")
	case 4:
		slices.Reverse(s.rows)
	case 5:
		s.versions[d.below(3)] = d.below(2)
	case 6:
		s.hasSum = !s.hasSum
	case 7:
		if s.creates && len(s.files) > 0 {
			delete(s.files, pick(d, slices.Sorted(maps.Keys(s.files))...))
		}
	}
}

func newStudy(t rapid.TB) *study {
	s := &study{world: newWorld(t), files: map[string]string{}, hasSum: true}
	s.rows = [][3]string{{"a", "x", "i"}, {"a", "y", "i"}, {"b", "x", "i"}}
	s.addAgent(cpus(2), 0)
	return s
}

func TestRandomHistoriesOfEditsLeaveNoStaleSuccess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStudy(t)
		s.draw = draws{t}
		s.hasKey, s.creates = s.draw.oneIn(2), s.draw.oneIn(2)
		for range 10 {
			for range s.draw.below(3) {
				s.edit()
			}
			j := s.resume(6)
			s.checkFiles(j)
			switch s.draw.below(8) {
			case 0:
				target := fmt.Sprint(j.id, ".", s.draw.below(int(j.layout.Size())))
				_, _ = s.Retry(&pb.ChangeRequest{Target: target, Succeeded: true})
				s.checkFiles(s.finish(j, 6))
			case 1:
				_ = s.Forget([]uint32{uint32(1 + s.draw.below(len(s.jobs)))})
			}
		}
		s.equal(s.resume(0).state(), succeeded)
		s.checkFiles(s.resume(0))
		s.equal(len(s.ran), 0)
		s.equal(s.replayed().Jobs(), s.Jobs())
	})
}

func TestAnEditRunsNoMoreThanItMust(t *testing.T) {
	for name, test := range map[string]struct {
		hasKey bool
		edits  []func(*study)
		want   string
	}{
		"reordered":      {false, []func(*study){func(s *study) { slices.Reverse(s.rows) }}, ""},
		"a cell":         {false, []func(*study){func(s *study) { s.rows[1][2] = "j" }}, "/a /a.y /sum"},
		"a lane removed": {false, []func(*study){func(s *study) { s.rows = s.rows[1:] }}, "/a /sum"},
		"a later step":   {false, []func(*study){func(s *study) { s.versions[1]++ }}, "/a /b /sum"},
		"a key is added": {false, []func(*study){func(s *study) { s.hasKey, s.hasSum = true, false }}, ""},
		"changed back": {true, []func(*study){
			func(s *study) { s.rows[2][2] = "j" }, func(s *study) { s.rows[2][2] = "i" },
		}, "/b /b.x /sum"},
		"one sample is tried alone": {true, []func(*study){
			func(s *study) { s.rows = [][3]string{{"b", "x", "j"}} },
			func(s *study) { s.rows = append(s.rows, [3]string{"a", "x", "i"}, [3]string{"a", "y", "i"}) },
		}, "/sum"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStudy(t)
			s.hasKey = test.hasKey
			s.resume(0)
			for _, edit := range test.edits {
				edit(s)
				s.checkFiles(s.resume(0))
			}
			s.equal(strings.Join(slices.Sorted(slices.Values(s.ran)), " "), test.want)
		})
	}
}
