package radical

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/history/remap"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// read reads a record that has this file, and one more task.
func read(file, content string) (*Session, error) {
	files := fstest.MapFS{
		file:                         {Data: []byte(content)},
		"task.000009.batch.000.json": {Data: []byte(`{"executable": "true"}`)},
	}
	return readFrom(files, "r", &remap.Rules{})
}

const firstTask = "task.000000.batch.000.json"

func TestWhatCannotBeHonouredIsRefusedByFileAndField(t *testing.T) {
	for field, want := range map[string]string{
		`"mode": "task.function"`:                               "mode: muster replays programs and shell commands",
		`"mode": "raptor.master"`:                               "mode:",
		`"named_env": "ve"`:                                     "named_env: muster cannot replay",
		`"tags": {"colocate": "a"}`:                             "tags:",
		`"services": ["db"]`:                                    "services:",
		`"argumets": ["a"]`:                                     `did you mean "arguments"`,
		`"arguments": [["a"]]`:                                  "arguments: text is expected",
		`"ranks": -1`:                                           "ranks: -1 is not a number from 0",
		`"ranks": 1.5`:                                          "not a whole number",
		`"cleanup": "false"`:                                    "with no quotes",
		`"environment": {"A B": "c"}`:                           "cannot name a variable",
		`"pre_exec": [{"first": "x"}]`:                          "not the number of a rank",
		`"input_staging": ["sftp://host/file"]`:                 "cannot reach sftp://host/file",
		`"output_staging": [{"source": "a", "action": "Beam"}]`: `the action "Beam"`,
		`"input_staging": [{"source": "a", "tagret": "b"}]`:     `did you mean "target"`,
		`"input_staging": [{"target": "b"}]`:                    "no source",
		`"executable": "b"`:                                     "given twice",
		`"name": 'a'`:                                           "not JSON",
		`"name": "a" # not a whole line`:                        "not JSON",
	} {
		_, err := read(firstTask, "# a comment\n{\"executable\": \"a\",\n  "+field+"\n}")
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "r/"+firstTask+":3: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", field, got, want)
		}
	}
}

func TestOldAndNewNamesGiveTheSameShape(t *testing.T) {
	// A shape is RANKS of MILLICPUS,MILLIGPUS,MIB, and for MPI the number of nodes, where 0 is any.
	for _, c := range []struct{ fields, want string }{
		{`"cores": 4, "mpi": false`, "1 of 4000,0,0"},
		{`"cores": 4, "mpi": true`, "4 of 1000,0,0 by MPI on 0"},
		{
			`"cpu_processes": 2, "ranks": 1, "cpu_threads": 3, "cores_per_rank": 1, "gpu_processes": 1, "mem_per_process": 9`,
			"2 of 3000,1000,9 by MPI on 0",
		},
		{
			`"cpu_processes": 0, "ranks": 5, "cores_per_rank": 3, "gpus_per_rank": 0.5, "mem_per_rank": 9, "ranks_per_node": 2`,
			"5 of 3000,500,9 by MPI on 3",
		},
		{`"ranks": null, "use_mpi": null, "unheard_of": null`, "1 of 1000,0,0"},
	} {
		s, err := read(firstTask, `{"executable": "a", `+c.fields+"}")
		if err != nil {
			t.Fatal(err)
		}
		task := s.Jobs[0].Spec.Groups[0].Template
		needs := spec.Templates(task)[0].Needs
		got := fmt.Sprintf("%d of %d,%d,%d", spec.Ranks(task, 0), needs.MilliCpus, needs.MilliGpus, needs.MemoryMib)
		if task.Gang.GetMpi() {
			got += fmt.Sprint(" by MPI on ", task.Gang.Nodes)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.fields, got, c.want)
		}
	}
}

func TestArgumentsAreQuotedAsInTheSessionsDay(t *testing.T) {
	const loose, strict = `a *.x > "$B c"`, `a "*.x" "" ">" "$B c"`
	for _, c := range []struct{ uid, session, want string }{
		{"unit.000000", "", loose},
		{"task.000000", "", strict},
		{"unit.000000", "rp.session.host.me.016920.0001", strict},
		{"task.000000", "rp.session.host.me.018800.0001", loose},
	} {
		content := `{"executable": "a", "arguments": ["*.x", "", ">", "$B c"], "name": "` + c.session + `"}`
		s, err := read(c.uid+".batch.000.json", content)
		if err != nil || s.Commands[c.uid] != c.want {
			t.Errorf("%v: got %q, %v", c, s.Commands[c.uid], err)
		}
	}
}

func TestAPilotBecomesAPool(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	config := filepath.Join(home, ".radical/pilot/configs/resource_uni.json")
	const hosts = `# ours
		{"big": {"default_schema": "ssh", "schemas": {"ssh": {"job_manager_endpoint": "slurm+ssh://login/"}},
		         "cores_per_node": 16},
		 "lsf": {"job_manager_endpoint": "lsf://localhost/"},
		 "old": {"job_manager_endpoint": "loadl://localhost/"}}`
	if err := os.MkdirAll(filepath.Dir(config), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(config, []byte(hosts), 0o600); err != nil {
		t.Fatal(err)
	}
	// A pool is written as SYSTEM NODES MILLICPUS SECONDS ARGUMENTS.
	for _, c := range []struct{ fields, want string }{
		{
			`"resource": "uni.big", "cores": 40, "runtime": 30, "queue": "q", "project": "p"`,
			"slurm 3 16000 1800 [--partition q --account p]",
		},
		{`"resource": "uni.big", "nodes": 2`, "slurm 2 16000 600 []"},
		{`"resource": "local.localhost", "cores": 64`, "local 1 64000 600 []"},
		{`"resource": "uni.lsf", "cores": 1, "queue": "q"`, "lsf 1 1000 600 [-q q]"},
		{`"resource": "uni.old", "cores": 1`, "cannot submit to loadl://localhost/"},
	} {
		s, err := read("pilot.0000.batch.000.json", "{"+c.fields+"}")
		if err != nil {
			t.Fatal(err)
		}
		pools, err := s.Pools(0)
		got := fmt.Sprint(err)
		for _, p := range pools {
			got = fmt.Sprintln(p.System, p.Nodes, p.Resources.MilliCpus, p.TimeLimit/1e9, text.Strings(p.NativeArguments))
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.fields, got, c.want)
		}
	}
}

func TestEachRankSeesItsShareOfTheNodesGPUs(t *testing.T) {
	for _, c := range []struct{ gpus, localRanks, localRank, want string }{
		{"a,b,c,d", "2", "1", "c,d"},
		{"a,b", "2", "0", "a"},
		{"a,b", "4", "1", "a"},
		{"a,b", "4", "2", "b"},
		{"", "2", "1", ""},
	} {
		rank := exec.Command("bash", "-c", `source ./library.sh; rp_become_rank; echo "$RP_RANK $CUDA_VISIBLE_DEVICES"`)
		rank.Env = append(os.Environ(), "RP_TASK_SANDBOX=/", "RP_RANKS=8", "PMI_RANK=5",
			"CUDA_VISIBLE_DEVICES="+c.gpus, "MPI_LOCALNRANKS="+c.localRanks, "MPI_LOCALRANKID="+c.localRank)
		if out, err := rank.CombinedOutput(); string(out) != "5 "+c.want+"\n" {
			t.Errorf("%v: got %q, %v", c, out, err)
		}
	}
}

func TestTheRealRecord(t *testing.T) {
	s, err := Read("../../../../../shared/data/radical-record", &remap.Rules{})
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("the record is not part of the repository")
	}
	if err != nil {
		t.Fatal(err)
	}
	var sizes []uint32
	for _, job := range s.Jobs {
		sizes = append(sizes, job.Layout.Size())
	}
	if got := fmt.Sprint(sizes, len(s.Files), s.Warnings); got != "[1 64 64 1 1] 5 []" {
		t.Error(got)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`{"executable": "a", "arguments": [1, "b"], "ranks": 2, ` +
		`"environment": {"A": "$B"}, "pre_exec": ["x", {"0": ["y"]}]}`)
	f.Add(`{"mode": "task.shell", "command": "a", ` +
		`"input_staging": ["a > b", {"source": "pilot:///c*", "action": "Link", "flags": 4}]}`)
	f.Add("# c\n" + `{"resource": "a.b", "cores": 3, "output_staging": "/x/radical.pilot.sandbox/s-pilot.0000/y"}`)
	f.Fuzz(func(t *testing.T, content string) {
		for _, file := range []string{firstTask, "pilot.0000.json"} {
			s, err := read(file, content)
			if err == nil {
				if err := spec.Check(s.Jobs[0].Spec); err != nil {
					t.Fatal(err)
				}
				_, err = s.Pools(0)
			}
			if _, placed := errors.AsType[*text.LineError](err); err != nil && !placed {
				t.Fatalf("%v names no file", err)
			}
		}
	})
}
