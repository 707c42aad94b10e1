package test

import (
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// The agent counts its cores as Go does, so this makes it start processes from several threads.
func TestTasksThatStartSideBySideKeepApart(t *testing.T) {
	const tasks = 300
	u := harness.New(t).With("GOMAXPROCS=16")
	u.Muster("up", "--here", "--cpus", "16")
	array := fmt.Sprint("1-", tasks)
	u.Run("sh", "-c", `umask 077; muster submit --array "$0" --mem 50M --stdout 'private{index}' echo {index}`, array)
	u.Run("sh", "-c", `umask 022; muster submit --array "$0" --shell 'echo {index} $(umask)'`, array)
	u.Muster("wait")
	shown := ""
	for index := 1; index <= tasks; index++ {
		u.Equal(u.Read(fmt.Sprint("private", index)), fmt.Sprintln(index))
		shown += fmt.Sprintln(index, "0022")
	}
	u.Equal(u.Muster("logs", "2"), shown)
	u.Equal(u.Run("find", ".", "-name", "private*", "-perm", "/077"), "")
}
