package framework

import "testing"

func TestWhichCommandsCallMpiexecThemselves(t *testing.T) {
	files := map[string]string{
		"job.sh": "#!/usr/bin/env bash\nmodule load mpi\n" +
			"if true; then\n  OMP_NUM_THREADS=2 \"$MPI/bin/mpirun\" ./solve\nfi\n",
		"rank.sh": "#!/bin/sh\n# start with: mpirun ./rank.sh\n" +
			"echo usage: mpirun rank.sh\nexec ./solve # not; mpiexec here\n",
		"usage.sh": "#!/bin/sh\ncat <<'END'\nmpirun -n 4 ./usage.sh\nEND\nwhich mpirun\n",
		"bare":     "cat <<END\nhello\nEND\ntimeout 5 mpiexec ./solve\n",
		"solve":    "\x7fELF\x00 mpirun ",
		"train.py": "#!/usr/bin/env python\n\"\"\"\nmpirun -n 4 train.py\n\"\"\"\n",
	}
	read := func(name string) string { return files[name] }
	for _, words := range [][]string{
		{"mpiexec", "a"},
		{"env", "A=1", "mpiexec", "a"},
		{"bare"},
		{"bash", "-eo", "pipefail", "-c", "mpiexec a"},
		{"/opt/bin/mpirun.openmpi", "a"},
		{"job.sh"},
		{"bash", "-l", "job.sh"},
		{"/bin/sh", "-c", "cd x && time mpiexec a"},
	} {
		if !CallsMpiexec(words, read) {
			t.Errorf("the call in %q was not found", words)
		}
	}
	for _, words := range [][]string{
		{"solve"},
		{"usage.sh"},
		{"rank.sh"},
		{"train.py"},
		{"python", "train.py"},
		{"sh"},
		{"sh", "-c", "echo mpiexec a"},
		{"my-mpirun"},
	} {
		if CallsMpiexec(words, read) {
			t.Errorf("%q was taken for a call", words)
		}
	}
}
