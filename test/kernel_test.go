package test

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/test/harness"
)

// The test binary runs a command with some system calls failing when its first argument is one of these.
const (
	withoutLocks  = "without-locks"
	withoutPidfds = "without-pidfds"
)

// The instructions of a seccomp filter. A jump skips Jt instructions if the value equals K, and otherwise Jf.
const (
	load        = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ
	verdict     = unix.BPF_RET
)

// Where a filter finds the parts of a system call.
const (
	callNumber     = 0
	secondArgument = 24
)

var filters = map[string][]unix.SockFilter{
	// Some shared file systems have no locks.
	withoutLocks: {
		{Code: load, K: callNumber},
		{Code: jumpIfEqual, K: unix.SYS_FLOCK, Jt: 7},
		{Code: jumpIfEqual, K: unix.SYS_FCNTL, Jf: 5},
		{Code: load, K: secondArgument},
		{Code: jumpIfEqual, K: unix.F_SETLK, Jt: 4},
		{Code: jumpIfEqual, K: unix.F_SETLKW, Jt: 3},
		{Code: jumpIfEqual, K: unix.F_OFD_SETLK, Jt: 2},
		{Code: jumpIfEqual, K: unix.F_OFD_SETLKW, Jt: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ALLOW},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOLCK)},
	},
	// Kernels before 5.3, which many clusters run, have no pidfds.
	withoutPidfds: {
		{Code: load, K: callNumber},
		{Code: jumpIfEqual, K: unix.SYS_PIDFD_OPEN, Jt: 2},
		{Code: jumpIfEqual, K: unix.SYS_CLONE3, Jt: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ALLOW},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	},
}

// execFiltered replaces this process with the command. It returns only if it cannot.
func execFiltered(filter []unix.SockFilter, words []string) error {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program)), 0, 0)
	if err != nil {
		return err
	}
	return unix.Exec("/usr/bin/env", append([]string{"env"}, words...), os.Environ())
}

func startFiltered(u *harness.User, filter string, words ...string) *harness.Command {
	self, err := os.Executable()
	u.Check(err)
	return u.Start(append([]string{self, filter}, words...)...)
}

func TestOneServerAWorkspaceWithoutFileLocks(t *testing.T) {
	u := harness.New(t)
	startFiltered(u, withoutLocks, "flock", "file", "true").AwaitStderr("No locks available")

	startFiltered(u, withoutLocks, "muster", "up").Expect(0)
	first := serverFile(u)
	// Even when its address cannot be read, the first keeps the workspace.
	u.Check(os.Remove(u.Path("ws/server.json")))
	startFiltered(u, withoutLocks, "muster", "up").Expect(2, "already has a server")
	startFiltered(u, withoutLocks, "muster", "run", "true").Expect(2, "already has a server")
	u.Check(workspace.Dir(u.Workspace).Advertise(first))
	u.Equal(u.Status().PID, first.PID)
}

func TestTasksRunOnAKernelWithoutPidfds(t *testing.T) {
	u := harness.New(t)
	// If exits were noticed only by the sweep, once a second, this would outlast the harness's timeout.
	run := startFiltered(u, withoutPidfds, "muster", "run", "--array", "1-1000", "--max-running", "2", "echo", "{index}")
	u.Equal(harness.SortedLines(run.Expect(0).Stdout()), harness.Numbers(1, 1000))
	// ls fails if the agent closes a file meanwhile.
	held := startFiltered(u, withoutPidfds, "muster", "run", "--shell", "ls -l /proc/$PPID/fd || true").Expect(0).Stdout()
	u.Contains(held, "eventpoll")
	u.NotContains(held, "pidfd")
}

// The agent starts tasks in one way with pidfds, and in another without.
func TestATaskStartsAlikeOnOldAndNewKernels(t *testing.T) {
	u := harness.New(t)
	u.Write("look", `ulimit -Sn
grep -E '^Sig(Blk|Ign)' /proc/self/status
ls /proc/self/fd
test "$(cut -d' ' -f5 /proc/$$/stat)" = $$
echo $? "$@" $PWD`)
	words := []string{"sh", "-c", "ulimit -Sn 777; muster run --cwd /usr -- sh \"$PWD/look\" '' é"}
	usual := u.Run(words...)
	u.Contains(usual, "777\n", "\n0\n1\n2\n3\n0  é /usr\n")
	u.Equal(startFiltered(u, withoutPidfds, words...).Expect(0).Stdout(), usual)
}
