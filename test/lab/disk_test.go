//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// onSmallDisk returns a user whose workspace is a file system of its own, and a function that resizes it.
func onSmallDisk(t *testing.T, size string) (u *harness.User, resize func(size string)) {
	u = onHead(t)
	root := asRoot("head", u)
	u.Run("mkdir", "ws")
	root.Run("mount", "-t", "tmpfs", "-o", fmt.Sprintf("size=%s,mode=700,uid=%d", size, labUser), "small", u.Workspace)
	t.Cleanup(func() {
		u.Try("muster", "down")
		root.Run("umount", "--lazy", u.Workspace)
	})
	return u, func(size string) { root.Run("mount", "-o", "remount,size="+size, u.Workspace) }
}

func TestWorkGoesOnWhenAFullDiskHasRoomAgain(t *testing.T) {
	u, resize := onSmallDisk(t, "4m")
	u.Muster("up", "--here")
	run := u.Start("muster", "run", "seq", "1000000")
	run.AwaitStderr("no space left on device")
	resize("64m")
	u.Equal(run.Expect(0).Stdout() == u.Run("seq", "1000000"), true)

	resize("12m")
	run = u.Start("muster", "run", "seq", "1000000")
	run.AwaitStderr("no space left on device")
	u.Start("muster", "forget", "1").Expect(0, "forgot 1 job")
	u.Equal(run.Expect(0).Stdout() == u.Run("seq", "1000000"), true)
	u.Muster("down")
	u.Equal(u.Status().Jobs, 1)
}

func TestAFullDiskHasAWayOut(t *testing.T) {
	u, _ := onSmallDisk(t, "64m")
	fill := func() {
		u.Muster("up", "--here")
		u.Muster("submit", "--array", "1-2", "yes")
		u.Await("the hold", func() bool { return strings.Contains(u.Muster("status"), "no space left") })
	}
	makeRoom := func() {
		u.Muster("cancel", "last")
		u.Start("muster", "forget", "last").Expect(0, "forgot 1 job")
		u.Muster("up", "--here")
		u.Equal(u.Muster("run", "echo", "room"), "room\n")
	}
	fill()
	makeRoom()

	fill()
	u.Muster("down")
	u.Try("sh", "-c", "cat /dev/zero >ws/filler")
	u.Muster("up")
	u.Muster("down")
	u.Muster("up")
	makeRoom()
	u.Run("rm", "ws/filler")

	fill()
	u.Run("kill", "-9", fmt.Sprint(u.Status().PID))
	u.Muster("up")
	makeRoom()
}
