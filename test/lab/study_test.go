//go:build lab

package lab

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// editedSheet corrects skin's second lane, adds a lane to blood and the sample wound, and moves every row.
const editedSheet = `sample,lane,genome,threads,reads
wound,1,bacterium,1,reads/wound_1.fq
skin,2,bacterium,1,reads/skin_2.fq
skin,1,bacterium,1,reads/skin_1.fq
blood,3,bacterium,1,reads/blood_3.fq
blood,2,bacterium,1,reads/blood_2.fq
blood,1,bacterium,1,reads/blood_1.fq
lung,1,mould,2,reads/lung_1.fq
`

var resumeStudy = []string{"muster", "run", "-f", "study.toml", "--resume"}

// bringStudy copies the example, and checks that the tutorial shows the same files.
func bringStudy(u *harness.User) {
	for _, name := range []string{"simulate.py", "samples.csv", "study.toml"} {
		content, err := os.ReadFile("../../examples/study/" + name)
		u.Check(err)
		u.Write(name, string(content))
	}
	tutorial, err := os.ReadFile("../../docs/tutorial.md")
	u.Check(err)
	_, afterComment, _ := strings.Cut(u.Read("study.toml"), "\n")
	u.Contains(string(tutorial), afterComment, u.Read("samples.csv"))
}

// studyTasks returns the sorted names of the tasks for which the condition holds.
func studyTasks(u *harness.User, condition func(client.Task) bool) (names []string) {
	for _, task := range u.Tasks("study") {
		if condition(task) {
			names = append(names, task.Name)
		}
	}
	slices.Sort(names)
	return names
}

func inState(state client.State) func(client.Task) bool {
	return func(task client.Task) bool { return task.State == state }
}

func resultTimes(u *harness.User) map[string]time.Time {
	out := os.DirFS(u.Path("out"))
	paths, err := fs.Glob(out, "*/*")
	u.Check(err)
	times := map[string]time.Time{}
	for _, path := range paths {
		info, err := fs.Stat(out, path)
		u.Check(err)
		times[path] = info.ModTime()
	}
	return times
}

// expectResume checks that a resume announces and runs exactly those tasks, and writes exactly those files in out.
func expectResume(u *harness.User, tasks, files []string) {
	u.T.Helper()
	var announced []string
	for line := range strings.Lines(u.Run(append(resumeStudy, "--dry-run")...)) {
		if _, comment, found := strings.Cut(line, "  # "); found {
			name, _, _ := strings.Cut(comment, ": ")
			announced = append(announced, name)
		}
	}
	slices.Sort(announced)
	u.Equal(announced, tasks)

	before, start := resultTimes(u), time.Now()
	u.Run(resumeStudy...)
	u.Equal(studyTasks(u, func(task client.Task) bool { return task.Started.After(start) }), tasks)
	written := resultTimes(u)
	maps.DeleteFunc(written, func(path string, changed time.Time) bool { return changed.Equal(before[path]) })
	u.Equal(slices.Sorted(maps.Keys(written)), files)
}

// expectMutations checks that exactly the planted ones were found, in those samples and no others.
func expectMutations(u *harness.User, samples ...string) {
	u.T.Helper()
	planted := slices.DeleteFunc(u.Lines("planted.tsv"), func(line string) bool {
		return !slices.Contains(samples, strings.Fields(line)[0])
	})
	u.Equal(len(planted), 2*len(samples))
	u.Equal(harness.SortedLines(u.Run("sh", "-c", "cat out/*/mutations.tsv")), planted)
}

func TestTheTutorialsStudy(t *testing.T) {
	u := onHead(t)
	bringStudy(u)
	u.Run("./simulate.py")
	u.Muster("up")
	u.Muster("pool", "add", "cpu", "--on", "slurm", "--cpus", "2", "--mem", "4G", "--time", "1h", "--max-pilots", "3")

	// A bad row stops only its own sample.
	u.Start(resumeStudy...).Expect(1, "8 succeeded, 1 failed, 2 cancelled", "failed to open file 'reads/skin-2.fq'")
	u.Equal(studyTasks(u, inState("failed")), []string{"align[skin/2]"})
	u.Equal(studyTasks(u, inState("cancelled")), []string{"call[skin]", "merge[skin]"})
	expectMutations(u, "blood", "lung")

	// The mould's index takes four times the first tier, and holds that for over a second.
	outOfMemory := func(attempt client.Attempt) bool {
		return strings.HasPrefix(attempt.Reason, "out of memory: limit 64 MiB")
	}
	grew := func(task client.Task) bool { return slices.ContainsFunc(task.Earlier, outOfMemory) }
	u.Equal(studyTasks(u, grew), []string{"align[lung/1]"})

	u.Write("samples.csv", editedSheet)
	expectResume(u, []string{
		"align[blood/3]", "align[skin/2]", "align[wound/1]",
		"call[blood]", "call[skin]", "call[wound]",
		"merge[blood]", "merge[skin]", "merge[wound]",
	}, []string{
		"blood/lane3.bam", "blood/merged.bam", "blood/mutations.tsv",
		"skin/lane2.bam", "skin/merged.bam", "skin/mutations.tsv",
		"wound/lane1.bam", "wound/merged.bam", "wound/mutations.tsv",
	})

	u.Check(os.Remove(u.Path("out/lung/merged.bam")))
	expectResume(u, []string{"call[lung]", "merge[lung]"}, []string{"lung/merged.bam", "lung/mutations.tsv"})
	expectResume(u, nil, nil)

	expectMutations(u, "blood", "lung", "skin", "wound")
	// One lane is enough to find the mutations, so only a count shows that all were merged.
	for sample, reads := range map[string]string{"blood": "1800", "lung": "600", "skin": "1200", "wound": "600"} {
		u.Equal(u.Run("samtools", "view", "-c", "out/"+sample+"/merged.bam"), reads+"\n")
	}
	onLabNode := func(task client.Task) bool { return strings.HasPrefix(task.Node, "node") }
	u.Equal(len(studyTasks(u, onLabNode)), 15)
}
