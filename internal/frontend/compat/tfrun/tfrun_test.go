package tfrun

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
)

func TestCommandLinesThatArgparseTakes(t *testing.T) {
	t.Setenv("DOCKER_IMAGE", "tf")
	// Each role is written as MEMBERS*{CPUS GPUS MIB NAMED}: the workers, and then the servers.
	const plain = "2*{1 0 1024 map[]} 1*{1 0 1024 map[]} "
	for line, want := range map[string]string{
		"-w 2 -s 1 -- python a.py -w 5":                       plain + "python a.py -w 5",
		"-w 2 -s 1 python -u a -w 5":                          plain + "python -u a -w 5",
		"-w 1 -s 0 -Cs 0 -n 2024 a -Gw 1 -Mw 1e3":             "1*{1 1 1000 map[]} 0*{0.001 0 1024 map[]} a",
		"-w 2 -s 1 python a.py -- --lr 1 -- x":                plain + "python a.py --lr 1 -- x",
		"python a.py -w2 -s=1":                                plain + "python a.py",
		"--nw 2 --nserver=1 -C -vf -r gpu -V a:/b a":          plain + "a",
		"-C docker -w 2 -s 1 -- a":                            plain + "a",
		"-w 1 -s 0 -Cw 0.5 -Gw=2 -Mw 10.5 -Cs2 -Gs 1 -Ms 7 a": "1*{0.5 2 11 map[]} 0*{2 1 7 map[]} a",
		"-w 1 -s 3 --worker-c 4 --server-mem 2048 a":          "1*{4 0 1024 map[]} 3*{1 0 2048 map[]} a",
	} {
		in, err := Parse(strings.Fields(line))
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		task := in.Job.Groups[0].Template
		got := ""
		for _, role := range task.Gang.Roles {
			got += fmt.Sprintf("%d*%v ", role.Size, view.ResourcesOf(role.Template.Needs))
		}
		got += strings.Join(text.Strings(task.Command), " ")
		if got != want {
			t.Errorf("%s: got %s", line, got)
		}
		if string(task.Container.Image) != "tf" || task.Container.Pull != strings.Contains(line, "-vf") {
			t.Errorf("%s: the container is %v", line, task.Container)
		}
	}
}

func TestBadCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"-w 2 a":                      "both -w and -s",
		"-w 0 -s 1 a":                 "--nworker: it must be 1 or more",
		"-w 1 -s -1 a":                "--nserver: it must be 0 or more",
		"-w 1 -s 1":                   "no command",
		"-w 1 -s":                     "-s needs a value",
		"-w 1 -s 1 --worker 1 a":      "could be any of --worker-cpus",
		"-w 1 -s 1 --verbos1 a":       `did you mean "--verbose"`,
		"-w 1 -s 1 -C lxc a":          "MESOS or DOCKER",
		"-w 1 -s 1 -Mw 4G a":          "--worker-mem, in MB",
		"-w 1 -s 1 -m a --here a":     "-m cannot be given with",
		"-w 1 -s 1 a {ps_host}":       `did you mean "ps_hosts"`,
		"-w 1 -s 1 a }":               "write it twice",
		"-w 1 -s 1 --worker-logs a a": "--worker-logs takes",
		"-w 1 -s 1 -e absent a":       "no such file",
	} {
		if _, err := Parse(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", line, want, err)
		}
	}
}
