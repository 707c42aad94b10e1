package test

import (
	"os"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/test/harness"
)

func TestTheDoctorSaysWhatToChange(t *testing.T) {
	u := harness.New(t)
	complaint := func(u *harness.User) string { return u.Start("muster", "doctor").Expect(1).Stdout() }
	u.Contains(u.Muster("doctor"), "ws can be made")
	u.Equal(u.Run("ls", "-A"), "")
	u.Contains(complaint(u.With("TMPDIR=/absent")), "set TMPDIR")
	u.Contains(complaint(u.With("MUSTER_WORKSPACE=/proc/ws")), "name another folder")

	u.Muster("up")
	u.Muster("submit", "true")
	u.Contains(complaint(u), "answers", "listens on loopback", "tasks wait, and there is no node or pool")
	u.Muster("pool", "add", "p", "--on", "local", "--setup", "echo no such module >&2; false")
	u.Await("the pool's failure", func() bool { return len(u.Status().Warnings) > 0 })
	u.Contains(complaint(u), "no such module")

	killServer(u)
	u.Run("chmod", "g+w", "ws")
	u.Contains(complaint(u), "chmod go-w", "cannot be reached from here", "run `muster up`")
	u.Run("chmod", "g-w", "ws")
}

func TestTheDoctorNoticesOutputThatIsGone(t *testing.T) {
	u := harness.New(t)
	u.Muster("run", "echo", "result")
	u.Muster("doctor")
	u.Run("sh", "-c", "rm ws/output/*")
	u.Contains(u.Start("muster", "doctor").Expect(1).Stdout(), "of the tasks' output are missing")
}

func TestADamagedJournalIsRepairedAndKept(t *testing.T) {
	const segment = "ws/journal/000001.log"
	u := harness.New(t)
	open := u.Gate("gate")
	u.Muster("up", "--here", "--cpus", "2")
	u.Muster("run", "echo", "early")
	u.Muster("submit", "--shell", "echo begun; echo {attempt} >>started; flock -s gate true; echo {attempt}")
	u.Await("its first line", func() bool { return u.Muster("logs", "2") != "" })
	intact := len(u.Read(segment))
	u.Start("muster", "run", "--array", "1-500", "echo", "lost").Expect(0)
	// A second server's output file starts past what the repair keeps.
	killServer(u)
	u.Muster("up")
	u.Muster("run", "echo", "lost too")
	killServer(u)
	damaged := []byte(u.Read(segment))
	clear(damaged[intact+100 : intact+8<<10])
	u.Check(os.WriteFile(u.Path(segment), damaged, 0o600))

	u.Start("muster", "up").Expect(125, "000001.log is damaged at byte", "muster doctor")
	u.Contains(u.Start("muster", "doctor").Expect(1).Stdout(), "2 jobs, with 1 task succeeded", "muster doctor --repair")
	u.Contains(u.Try("muster", "doctor", "--repair").Stdout(), "repaired")
	u.Equal(u.Read(segment), string(damaged))

	// The agent, which has outlived all this, ends its task and runs it again.
	u.Muster("up")
	u.Equal(u.AwaitLines("started", 2), []string{"1", "2"})
	open()
	u.Equal(u.Muster("run", "--after", "2", "seq", "100000") == u.Run("seq", "100000"), true)
	u.Equal(u.Muster("logs", "1"), "early\n")
	u.Equal(u.Muster("logs", "2"), "begun\n2\n")
	u.Muster("doctor")
}

func TestAPilotIsNotFailedByAnEarlierLogOfItsNumber(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Write("ws/pilots/1.log", "old trouble\n"+batch.EndMark+"\n")
	u.Muster("pool", "add", "p", "--on", "local", "--setup", "echo new trouble >&2; false", "--min-pilots", "1")
	u.Await("the pool's failure", func() bool { return len(u.Status().Warnings) > 0 })
	u.NotContains(u.Pilots()[0].Reason, "old trouble")
}

func TestDoctorTriesAPoolAndLeavesNothing(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "2")
	u.Muster("pool", "pause", "p")
	u.Muster("submit", "true")
	u.Contains(u.Muster("doctor", "--pool", "p"), "1 node connected", "2 on each node", "run those in that folder")
	u.Equal(u.Tasks("last")[0].State, client.Waiting)
	u.Equal([]int{u.Status().Jobs, u.Status().Pools, u.Status().PilotsRunning}, []int{1, 1, 0})
	u.NotContains(u.Run("ls", "-a"), "doctor")

	u.Muster("pool", "set", "p", "--check", "echo no licence; false")
	u.Contains(u.Start("muster", "doctor", "--pool", "p").Expect(1).Stdout(), "no licence", "pool set p --check")
	u.Start("muster", "doctor", "--pool", "q").Expect(2, `no pool "q"`)
}
