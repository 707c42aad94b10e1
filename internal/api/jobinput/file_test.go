package jobinput

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/model/option"
)

func flag(name, value string) option.Setting {
	o, _ := option.Named(name)
	return option.Setting{Option: o, Value: value}
}

func TestFlagsLieBetweenTheTopLevelAndEachTask(t *testing.T) {
	const file = "\uFEFF" + `name = "file"
mem = "1G"
retries = 1
max_fails = 2
env = {A = 1}

[[task]]
name = "a"
command = ["echo", 1]
resource = {licence = 2}

[[task]]
name = "b"
command = "echo hi"
after = "a"
retries = 5
time = "1-00:00:00"
max-running = 3
[task.env]
B = "two"
`
	in := Input{
		File:  "-",
		Stdin: strings.NewReader(strings.ReplaceAll(file, "\n", "\r\n")),
		Flags: []option.Setting{flag("retries", "3"), flag("name", "flag")},
	}
	job, err := in.Job()
	if err != nil {
		t.Fatal(err)
	}
	got, err := Format(job, nil)
	const want = `max-fails = 2
name = 'flag'

[[task]]
name = 'a'
command = ['echo', '1']
mem = '1G'
resource = ['licence=2']
retries = 3
env = ['A=1']

[[task]]
name = 'b'
command = 'echo hi'
mem = '1G'
time = '1d'
retries = 5
after = ['a']
max-running = 3
env = ['A=1', 'B=two']
`
	if difference := cmp.Diff(want, string(got)); difference != "" || err != nil {
		t.Fatal(err, difference)
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	const first = "[[task]]\nname = \"a\"\ncommand = \"x\"\n[[task]]\nname = \"b\"\n"
	for file, want := range map[string]string{
		"cpus = \n":                ":1: ",
		"\n[task]\nname = \"a\"\n": ":2: a job file lists its tasks under [[task]]",
		"cpus =\u00a02\n":          "no-break space",
		"name = \"x\"\n":           "lists its tasks under [[task]]",
		"\nmemm = 4\n" + first: `:2: "memm" is not a key of a job file, which has the same words as the flags; ` +
			`did you mean "mem"?`,
		first:                     `:4: task "b": there is no command`,
		first + "time = 90\n":     `:6: time: the time "90" is ambiguous`,
		first + "cpus = [1, 2]\n": ":6: cpus: it takes one value",
		first + "max-fails = 1\n": ":6: max-fails is for the whole job",
		first + "name = \"c\"\n":  ":6: ",
		first + "command = \"x\"\nafter = [\"z\"]\n": `:7: task "b": it comes after "z"`,
		first + "command = \"x\"\nafter = [\"b\"]\n": `:7: task "b": the dependencies form a cycle`,
		first + "command = \"x\"\neach = \"none\"\n": ":7: none: no such file",
		first + "command = \"x {indx}\"\n":           `:4: task "b": {indx} is not a placeholder`,
	} {
		in := Input{File: "-", Stdin: strings.NewReader(file)}
		if _, err := in.Job(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
