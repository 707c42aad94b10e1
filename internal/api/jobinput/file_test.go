package jobinput

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/client"
)

func flag(name, value string) Setting {
	for _, option := range Options {
		if option.Name == name {
			return Setting{option, value}
		}
	}
	panic(name)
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
	in := Input{File: "-", Stdin: strings.NewReader(strings.ReplaceAll(file, "\n", "\r\n")), Flags: []Setting{flag("retries", "3"), flag("name", "flag")}}
	got, err := in.Job()
	want := client.JobSpec{Name: "flag", MaxFails: 2, Tasks: []client.TaskSpec{
		{
			Name: "a", Command: []string{"echo", "1"}, Retries: 3, Env: []string{"A=1"},
			Needs: client.Resources{MemoryMiB: 1024, Named: map[string]int64{"licence": 2}},
		},
		{
			Name: "b", Command: []string{"echo hi"}, Shell: true, After: []string{"a"}, Retries: 5, Env: []string{"A=1", "B=two"},
			Needs: client.Resources{MemoryMiB: 1024}, Time: 24 * time.Hour, MaxRunning: 3,
		},
	}}
	if difference := cmp.Diff(want, got); difference != "" || err != nil {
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
		"\nmemm = 4\n" + first:     `:2: "memm" is not a key of a job file, which has the same words as the flags; did you mean "mem"?`,
		first:                      `:4: task "b": there is no command`,
		first + "time = 90\n":      `:6: time: the time "90" is ambiguous`,
		first + "cpus = [1, 2]\n":  ":6: cpus: it takes one value",
		first + "max-fails = 1\n":  ":6: max-fails is for the whole job",
		first + "name = \"c\"\n":   ":6: ",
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
