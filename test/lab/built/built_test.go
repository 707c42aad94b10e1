//go:build lab && built

// Package built tests muster on the batch systems that no package brings, and that CI therefore does not have.
// ../pbs.sh and ../cobalt.sh start them from installed copies.
package built

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A site is a user on the login node of a batch system.
type site struct {
	*harness.User
	// request is what qsub needs for a job on three nodes.
	request func(walltime string) []string
	// jobs lists the ids of the user's jobs that have not ended.
	jobs func() []string
}

// logIn returns a user who has the commands in the folder that a variable names. Tests take turns.
func logIn(t *testing.T, variable, homePattern string) *harness.User {
	const labUser = 61000
	commands := os.Getenv(variable)
	if commands == "" {
		t.Fatalf("%s is not set: its batch system is not up", variable)
	}
	account := &harness.User{T: t, Home: filepath.Join(os.Getenv("LAB_DIR"), "home")}
	// Each system has a qstat, so only one can be in the profile that jobs read.
	account.Write(".bash_profile", "PATH="+commands+":$PATH\n")
	home, err := os.MkdirTemp(account.Home, homePattern)
	account.Check(err)
	account.Check(os.Chown(home, labUser, labUser))
	t.Cleanup(func() {
		account.Check(os.Remove(account.Path(".bash_profile")))
		account.Check(os.RemoveAll(home))
	})
	u := harness.In(t, home, []string{os.Getenv("LAB_ON"), "head"})
	// The lab's hosts have no route out, so the server can listen as it does by default.
	return u.With("MUSTER_LISTEN=", "PATH="+commands+":"+filepath.Dir(harness.Binary)+":/usr/bin:/bin")
}

// emptyAtEnd makes the test end with an empty queue, and fail if it has left a job there.
func (s site) emptyAtEnd() site {
	s.T.Cleanup(func() {
		if s.Try("muster", "down"); s.T.Failed() {
			s.T.Logf("the job wrote:\n%s", s.Read("err"))
			s.Try(append([]string{"qdel"}, s.jobs()...)...)
		}
		s.awaitNoJobs()
	})
	return s
}

func (s site) awaitNoJobs() {
	s.T.Helper()
	s.Await("an empty queue", func() bool { return len(s.jobs()) == 0 })
}

func (s site) remove(pilot client.Pilot) { s.Run("qdel", pilot.BatchID) }
