package test

import (
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// roomTaken counts the blocks that a folder's files hold, so a hole in a file takes none.
func roomTaken(u *harness.User, folder string) (bytes int64) {
	u.Check(filepath.WalkDir(u.Path(folder), func(_ string, entry fs.DirEntry, err error) error {
		if info, errInfo := entry.Info(); errInfo == nil && !entry.IsDir() {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	return bytes
}

func TestForgettingFreesRoomAndLeavesTheRest(t *testing.T) {
	u := harness.New(t)
	open := u.Gate("gate")
	u.Muster("up", "--here", "--cpus", "4")
	u.Start("muster", "run", "--name", "same", "--shell", "echo {attempt}; test {attempt} = 2").Expect(1)
	u.Muster("run", "--name", "same", "seq", "1000000")
	u.Start("muster", "run", "--array", "1-20000", "./absent").Expect(1)
	u.Muster("submit", "--after", "2", "--shell", "echo $$ >>started; flock -s gate true; echo $$")
	u.Muster("submit", "--after", "3", "true")
	started := u.AwaitLines("started", 1)
	u.Start("muster", "forget", "2", "4").Expect(2, "job 4 has not finished")
	u.Start("muster", "forget", "3").Expect(2, "job 5 depends on it")
	u.Start("muster", "forget", "3.1").Expect(2, "only whole jobs")
	u.Equal(roomTaken(u, "ws/journal") > 1<<20, true)
	u.Equal(roomTaken(u, "ws/output") > 6<<20, true)

	u.Start("muster", "forget", "same", "3", "last").Expect(0, "forgot 3 jobs")
	u.Equal(roomTaken(u, "ws/journal")+roomTaken(u, "ws/output") < 100<<10, true)
	check := func() {
		u.Start("muster", "logs", "2").Expect(2, "job 2 has been forgotten")
		u.Equal(u.Tasks("same")[0].Job, 1)
		u.Equal(u.Tasks("last")[0].Job, 4)
		u.Equal(u.Status().Jobs, 2)
	}
	check()
	killServer(u)
	check()
	u.Muster("up")
	check()

	open()
	u.Muster("wait", "4")
	u.Equal(harness.SortedLines(u.Muster("logs", "4")), started)
	// This job's output now lies on both sides of what was freed.
	u.Muster("retry", "1")
	u.Contains(u.Muster("logs", "-f", "1"), "2\n")
	u.Equal(u.Muster("submit", "true"), "6\n")
	u.Muster("wait", "6")
	u.Muster("record", "record")
	u.Contains(u.Muster("replay", "record", "--dry-run"), "3 tasks in 3 batches")
	u.Muster("report", "record", "-o", "report.html")
	u.Contains(u.Read("report.html"), "Forgotten jobs: 3")

	u.Start("muster", "forget", "--older-than", "1h").Expect(0, "forgot 0 jobs")
	u.Start("muster", "forget", "--older-than", "0s").Expect(0, "forgot 3 jobs")
	u.Equal(strings.TrimSpace(u.Muster("run", "echo", "{job}")), "7")
	u.Muster("down")
	u.Equal(u.Status().Tasks, client.Counts{Tasks: 1, Succeeded: 1})
}
