package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestMapReachesAllThatAUserHasTyped(t *testing.T) {
	command := func(t *pb.Template) [][]byte { return t.Command }
	for name, c := range map[string]struct {
		file table
		read func(*pb.Template) [][]byte
		want []string
	}{
		"whole names in a command": {
			file: table{"command": []any{"/data/bin/x", "--in=/data", "/database"}},
			read: command,
			want: []string{"/new site/bin/x", "--in=/new site", "/database"},
		},
		"a shell command, in which a path stays one word": {
			file: table{"command": "module load x; cat /data/f"},
			read: command,
			want: []string{"true x; cat '/new site'/f"},
		},
		"the script of sh -c, and its arguments": {
			file: table{"command": []any{"sh", "-c", "cat /data/f", "/data/g"}},
			read: command,
			want: []string{"sh", "-c", "cat '/new site'/f", "/new site/g"},
		},
		"variables, the folder and output files": {
			file: table{"command": "x", "env": "A=/data", "cwd": "/data/c", "stdout": "/data/o", "stderr": "/data/e"},
			read: func(t *pb.Template) [][]byte { return [][]byte{t.Env[0], t.Cwd, t.Stdout.Path, t.Stderr.Path} },
			want: []string{"A=/new site", "/new site/c", "/new site/o", "/new site/e"},
		},
		"staged files, which keep their names in the sandbox": {
			file: table{"command": "x", "stage-in": "/data", "stage-out": "data:/data/out"},
			read: func(t *pb.Template) [][]byte {
				in, out := t.StageIn[0], t.StageOut[0]
				return [][]byte{in.Source, in.Target, out.Source, out.Target}
			},
			want: []string{"/new site", "data", "data", "/new site/out"},
		},
		"a container": {
			file: table{"command": "x", "image": "/data/i.sif", "volume": "/data/v:/data/w"},
			read: func(t *pb.Template) [][]byte {
				return [][]byte{t.Container.Image, t.Container.Volumes[0].Host, t.Container.Volumes[0].Inside}
			},
			want: []string{"/new site/i.sif", "/new site/v", "/new site/w"},
		},
		"a gang's role": {
			file: table{"command": []any{"/data/x"}, "ranks": 2},
			read: func(t *pb.Template) [][]byte { return t.Gang.Roles[0].Template.Command },
			want: []string{"/new site/x"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := planOf(t, c.file)
			check(t, plan.Move(rulesOf(t, "/data=/new site", "module load=true")))
			equal(t, text.Strings(c.read(plan.Batches[0].Spec.Groups[0].Template)), c.want)
		})
	}
}

func TestMapReachesTheFolderItemsAndAClustersDriver(t *testing.T) {
	r := recordOf(t,
		sampleJob{file: table{"command": []any{"x", "{}"}, "each": "items"}},
		sampleJob{cluster: &cluster.Request{Framework: "dask", Workers: 1, Driver: []string{"python", "/data/job.py"}}})
	plan := NewPlan(r, Choice{})
	check(t, plan.Move(rulesOf(t, "/data=/new", "/data/b=/other", "/work=/scratch")))

	first, second := plan.Batches[0].Spec, plan.Batches[1].Spec
	equal(t, string(first.Directory), "/scratch")
	equal(t, itemsOf(first.Groups[0]), []string{"/new/a", "/other", "/new/c"})
	equal(t, text.Strings(second.Cluster.Driver), []string{"python", "/new/job.py"})
}

func TestAMapThatSpoilsAJobIsRefused(t *testing.T) {
	err := planOf(t, table{"name": "a", "command": "x"}).Move(rulesOf(t, "/work="))
	if !strings.HasPrefix(fmt.Sprint(err), "job 1 (a), after --map: ") {
		t.Error(err)
	}
}

func TestWhatThisHostLacksIsListedOnce(t *testing.T) {
	here := t.TempDir()
	check(t, os.WriteFile(filepath.Join(here, "a"), nil, 0o600))
	r := recordOf(t,
		sampleJob{file: table{"command": []any{"no-such-program"}, "each": "items", "stage-in": "{}"}},
		sampleJob{file: table{"command": []any{"sh"}, "stage-out": "out:/data/b"}},
		sampleJob{file: table{"command": "no-such-program --again"}},
		sampleJob{file: table{"command": []any{"only-in-the-image"}, "image": "i"}},
		sampleJob{file: table{"command": []any{"./staged"}, "stage-in": "/data/a:staged"}},
		sampleJob{file: table{"command": []any{"./absent"}}})
	plan := NewPlan(r, Choice{})
	check(t, plan.Move(rulesOf(t, "/data="+here, "/work="+here+"/gone")))

	// a is here, and job 2 makes b.
	equal(t, Missing(plan.Needs()), []Need{
		{Kind: File, Name: here + "/c", For: "job 1"},
		{Kind: Folder, Name: here + "/gone", For: "job 1"},
		{Kind: Program, Name: here + "/gone/absent", For: "job 6"},
		{Kind: Program, Name: "no-such-program", For: "job 1"},
	})
}
