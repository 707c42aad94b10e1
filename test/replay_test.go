package test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// jobsInTurn is a record that runs the job file a, then b, then a again.
const jobsInTurn = `format = 1
[[job]]
id = 1
file = 'a'
[[job]]
id = 2
file = 'b'
follows = '1'
[[job]]
id = 3
file = 'a'
follows = '2'
`

func TestAnInterruptedReplayIsTakenUp(t *testing.T) {
	t.Parallel()
	for _, serverLasts := range []bool{false, true} {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			t.Run(fmt.Sprint(serverLasts, signal), func(t *testing.T) {
				u := harness.New(t)
				u.Write("record/record.toml", jobsInTurn)
				u.Write("record/a", "command = 'echo a >>ran'")
				u.Write("record/b", "array = '1-2%1'\n"+
					"command = 'test {index} = 1 || { echo >>blocked; flock -s gate true; }; echo b{index} >>ran'")
				open := u.Gate("gate")
				if serverLasts {
					u.Muster("up", "--here")
				} else {
					u = u.With("MUSTER_WORKSPACE=")
				}
				first := u.Start("muster", "replay", "record")
				u.AwaitLines("blocked", 1)
				first.Signal(signal)
				first.Wait()
				if !serverLasts {
					u.AwaitNoProcesses()
				}
				open()
				u.Start("muster", "replay", "record").Expect(0, "taking up the replay")
				u.Equal(u.Read("ran"), "a\nb1\nb2\na\n")
				u.Muster("replay", "record")
				u.Equal(u.Read("ran"), "a\nb1\nb2\na\na\nb1\nb2\na\n")
			})
		}
	}
}

func TestRecordedPilotsAreSubmittedOnlyOnRequestAndGivenBack(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "big", "--on", "local", "--cpus", "5", "--setup", "export FROM=pool")
	u.Muster("run", "--pool", "big", "--cpus", "5", "--shell", "echo $FROM $MUSTER_CPUS >>ran")
	u.Muster("record", "record")
	u.Muster("pool", "rm", "big")
	u.Muster("pool", "add", "other", "--on", "local", "--cpus", "6", "--setup", "export FROM=other")
	u.Muster("replay", "record", "--pool", "other")
	u.Start("muster", "replay", "record", "--pool", "absent").Expect(2, "absent")
	u.Muster("off", "--all", "--wait")

	u.Muster("replay", "record", "--submit-pilots")
	pilots := u.Pilots()
	u.Equal(pilots[2].Pool, "replay-big")
	u.Equal(pilots[2].GivenBack, true)
	u.Equal(len(harness.List[client.Pool](u, "pools")), 1)
	u.Muster("down")
	u.With("MUSTER_WORKSPACE=").Muster("replay", "record", "--submit-pilots")
	u.AwaitNoProcesses()
	u.Muster("up", "--here", "--cpus", "2")
	u.Muster("pool", "rm", "other")
	u.Start("muster", "replay", "record").Expect(0, "asks for 5 CPUs on a node, and shares the 2")
	u.Equal(u.Read("ran"), "pool 5\nother 5\npool 5\npool 5\n2\n")
}

func TestAKilledReplayEndsItsServerWhenTakenUpAndAnEditedOneSaysThatItStartsAnew(t *testing.T) {
	u := harness.New(t).With("MUSTER_WORKSPACE=")
	u.Write("record/record.toml", "format = 1\n[[job]]\nid = 1\nfile = 'a'\n[[pool]]\nname = 'p'\non = 'local'\n")
	u.Write("record/a", "command = 'echo >>blocked; flock -s gate true'")
	open := u.Gate("gate")
	for i, flag := range []string{"--submit-pilots", "--here"} {
		replay := u.Start("muster", "replay", "record", flag)
		u.AwaitLines("blocked", i+1)
		replay.Signal(syscall.SIGKILL)
		replay.Wait()
	}
	open()
	u.Start("muster", "replay", "record", "--submit-pilots").Expect(0, "taking up the replay")
	u.AwaitNoProcesses()
	u.Write("record/a", "command = 'true'")
	u.Start("muster", "replay", "record", "--here").Expect(0, "starting anew, as the record or --map has changed")
}
