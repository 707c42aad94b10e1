package jobinput

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

func read(t *testing.T, file string, flags ...option.Setting) *pb.JobSpec {
	t.Helper()
	in := Input{File: "-", Stdin: strings.NewReader(file), Flags: flags}
	job, err := in.Job()
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func TestAlternativesTakeThePlaceOfInheritedOnes(t *testing.T) {
	const file = `command = "x"
gpus = 1
or = {cpus = 16, scratch = 1}
[[task]]
name = "inherits"
mem = "2G"
[[task]]
name = "own"
or = ["gpus=0.5", {cpus = 2.5, resource = {fpga = 1}}]
[[task]]
name = "none"
ranks = 2
or = []
[[task]]
name = "headings"
[[task.or]]
cpus = 3
[[task.or]]
mem = "1G"
`
	for inherited, flags := range map[string][]option.Setting{
		"16 CPUs, 2 GiB, scratch=1":     nil,
		"8 CPUs, 2 GiB | 4 CPUs, 2 GiB": {flag("or", "cpus=8"), flag("or", "cpus=4")},
	} {
		job := read(t, file, flags...)
		var got []string
		for _, group := range job.Groups {
			var all []string
			for _, alternative := range group.Template.Alternatives {
				all = append(all, resource.From(alternative).String())
			}
			got = append(got, strings.Join(all, " | "))
		}
		want := []string{inherited, "1 CPU, 0.5 GPUs | 2.5 CPUs, fpga=1", "", "3 CPUs | 1 CPU, 1 GiB"}
		if difference := cmp.Diff(want, got); difference != "" {
			t.Error(difference)
		}
		written, err := Format(job, nil)
		if difference := cmp.Diff(job, read(t, string(written)), protocmp.Transform()); difference != "" || err != nil {
			t.Error(err, difference)
		}
	}
}

func TestFaultsInAlternativesNameTheirLine(t *testing.T) {
	const task = "[[task]]\nname = \"a\"\ncommand = \"x\"\n"
	for file, want := range map[string]string{
		task + "or = 16\n":                          `:4: or: "16" must be written NAME=VALUE`,
		task + "or = {}\n":                          ":4: or: it is empty",
		task + "or = [[\"cpus=2\"]]\n":              ":4: or: it takes one value here",
		task + "or = {a = 1, resource = {a = 2}}\n": ":4: or: an alternative has a twice",
		task + "or = \"cpus=1\"\n":                  `:4: task "a": alternative 1: it is the same as`,
		"or = \"cpus=2\"\n" + task + "ranks = 2\n":  `:2: task "a": a gang cannot have alternatives`,
		task + "[[task.role]]\nor = \"cpus=2\"\n":   `:5: "or" is not a key of a role`,
	} {
		in := Input{File: "-", Stdin: strings.NewReader(file)}
		if _, err := in.Job(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
