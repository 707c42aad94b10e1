//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// replayed is the summary that `muster replay --json` prints.
type replayed struct {
	Tasks, Succeeded, Failed, Cancelled, Batches int
	Different                                    *int
}

func summaryOf(u *harness.User, out string) (summary replayed) {
	u.Check(json.Unmarshal([]byte(out), &summary))
	return summary
}

func TestACampaignOnSlurmReplaysOnOneMachineAndOnItsOwnPilots(t *testing.T) {
	u := onHead(t)
	u.Write("graph.toml", `[[task]]
name = 'a'
command = 'exit 3'
[[task]]
name = 'b'
after = 'a'
command = 'true'
[[task]]
name = 'c'
command = 'true'
`)
	u.Write("campaign.sh", `muster run --array 1-30 --shell 'echo {index} >>array'
muster run -f graph.toml
muster run --nodes 3 --ranks 6 --shell 'hostname >>gang'
`)
	u.Run("salloc", "-N3", "--exclusive", "--time=10", "sh", "campaign.sh")
	u.Muster("record", "record")
	want := replayed{Tasks: 34, Succeeded: 32, Failed: 1, Cancelled: 1, Batches: 3, Different: new(0)}
	for _, c := range []struct{ flag, hosts string }{
		{"--here", "head head head head head head"},
		{"--submit-pilots", "node1 node1 node2 node2 node3 node3"},
	} {
		u.Run("rm", "array", "gang")
		replay := u.With("MUSTER_WORKSPACE=").Start("muster", "replay", "record", "--json", c.flag).Expect(1)
		u.Equal(summaryOf(u, replay.Stdout()), want)
		u.Equal(u.Lines("array"), harness.Numbers(1, 30))
		u.Equal(strings.Join(u.Lines("gang"), " "), c.hosts)
		awaitEmptyQueue(u)
	}
}

func TestRadicalPilotsOwnDescriptionsReplay(t *testing.T) {
	for _, name := range []string{"openmpi5", "mpich4"} {
		t.Run(name, func(t *testing.T) {
			u := usingMPI(name, onHead(t))
			bring(u, "radical_record.py")
			using("radical", u).Run("python", "radical_record.py", "record")
			out := u.Muster("replay", "record", "--submit-pilots", "--cpus", "2", "--json")
			u.Equal(summaryOf(u, out), replayed{Tasks: 2, Succeeded: 2, Batches: 2})
			const want = `^ok mpi_allreduce 10\n0/4 node(.)\n1/4 node.\n2/4 node.\n3/4 node.\nthreads 2\n$`
			if got := u.Read("result"); !regexp.MustCompile(want).MatchString(got) {
				t.Error(got)
			}
		})
	}
}

func TestARealRadicalPilotRecordRunsToItsEnd(t *testing.T) {
	const source = "../../../shared/data/radical-record"
	if _, err := os.Stat(source); err != nil {
		t.Skip("the record is not part of the repository")
	}
	u := using("mpich4", onHead(t))
	u.Check(os.CopyFS(u.Path("record"), os.DirFS(source)))
	for _, name := range []string{
		"inp_files/ace_ala_nme.crd", "inp_files/ace_ala_nme.top", "inp_files/min.in", "inp_files/mdshort.in",
		"helper_scripts/postexec.py",
	} {
		u.Write(name, name+"\n")
	}
	// Each stand-in reads what its program would, so a file that is out of place fails it.
	u.Write("tools/sander", `#!/bin/sh -e
shift
while [ $# -gt 0 ]; do
	case $1 in -i | -p | -c | -ref) cat "$2" >>read ;; -r | -x) echo $RP_UNIT_ID >"$2" ;; esac
	shift 2
done`)
	u.Write("tools/coco", "#!/bin/sh -e\ncat md_1_$((RP_RANK + 1)).ncdf >pdbs$RP_RANK.pdb")
	u.Write("tools/python", "#!/bin/sh -e\ncat $1 pentaopt*.pdb >~/collected")
	maps := []string{
		"--map", "/opt/apps/intel13/mvapich2_1_9/amber/12.0/bin=tools",
		"--map", "pyCoCo=./tools/coco",
		"--map", "python=./tools/python",
		"--map", "module load=true",
	}
	plan := u.Muster(append([]string{"replay", "record", "--dry-run"}, maps...)...)
	if !strings.HasSuffix(plan, "\n131 tasks in 5 batches\n") {
		t.Fatal(plan)
	}
	out := u.Run(append([]string{"salloc", "-N3", "--exclusive", "muster", "replay", "record", "--json"}, maps...)...)
	u.Equal(summaryOf(u, out), replayed{Tasks: 131, Succeeded: 131, Batches: 5})
	want := []string{"helper_scripts/postexec.py"}
	for unit := 65; unit <= 128; unit++ {
		want = append(want, fmt.Sprintf("unit.%06d", unit))
	}
	u.Equal(u.Lines("collected"), want)
}

func TestAClusterWithItsDriverReplays(t *testing.T) {
	u := using("dask", onHead(t))
	const driver = "import distributed; print(distributed.Client().submit(abs, -7).result(), file=open('ran', 'a'))"
	u.Muster("cluster", "run", "dask", "--workers", "1", "--", "python", "-c", driver)
	u.Muster("record", "record")
	u.Start("grep", "-r", "PRIVATE KEY", "record").Expect(1)
	out := u.Muster("replay", "record", "--json")
	u.Equal(summaryOf(u, out), replayed{Tasks: 1, Succeeded: 1, Batches: 1, Different: new(0)})
	u.Equal(u.Read("ran"), "7\n7\n")
}
