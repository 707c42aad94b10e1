//go:build lab

package lab

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestAnotherUserCanReadAndDoNothing(t *testing.T) {
	u := onHead(t)
	u.Check(os.Chmod(u.Home, 0o755))
	u.Run("sh", "-c", "umask 0; muster up --here")
	u.Gate("gate")
	u.With("PASSWORD=hunter2").Muster("submit", "--shell", "echo $PASSWORD; flock -s gate true")
	u.AwaitRunning(1)
	token := u.Monitor().Token

	stranger := asRoot("head", u)
	stranger.Prefix = append(stranger.Prefix, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
	u.Equal(stranger.Run("id", "-u"), "65534\n")
	for _, words := range []string{
		"status", "jobs", "logs 1", "submit true", "cancel 1", "agent", "down", "monitor", "forget 1",
	} {
		stranger.Start(append([]string{"muster"}, strings.Fields(words)...)...).Expect(125, "permission denied")
	}
	stranger.Start("muster", "up").Expect(2, "belongs to another user")
	const readAll = `cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ; find "$HOME" -type f -exec cat {} +`
	visible := stranger.Try("sh", "-c", readAll).Stdout()
	u.Contains(visible, "agent")
	for _, secret := range []string{"hunter2", token, "PRIVATE KEY"} {
		u.NotContains(visible, secret)
	}
	u.Equal([]int64{u.Status().Tasks.Tasks, u.Status().Tasks.Running}, []int64{1, 1})
}

func TestAPoolsVariablesReachItsPilotsThroughNoCommandLine(t *testing.T) {
	u := withClients(t)
	for _, command := range []string{"sbatch", "qsub", "kubectl"} {
		path := strings.TrimSpace(u.Run("sh", "-c", "command -v "+command))
		u.Write("bin/"+command, "#!/bin/sh\necho \"$*\" >>\"$HOME/arguments\"\nexec "+path+" \"$@\"\n")
	}
	u.Muster("up")
	const overrides = `--overrides={"spec":{"containers":[{"name":"pilot","resources":{"requests":{"cpu":"100m"}},` +
		`"env":[{"name":"B","value":"hunter2\""}]}]}}`
	for system, native := range map[string][]string{
		"slurm":      {"--export=A_TOKEN=hunter2,B=1"},
		"gridengine": {"-v", "A_TOKEN=hunter2,B=2"},
		"kubernetes": {"--image=" + os.Getenv("LAB_IMAGE"), "--env", `A_TOKEN=hunter2\`, overrides},
	} {
		add := []string{"pool", "add", system, "--on", system, "--time", "10m", "--setup", `export SEEN="$A_TOKEN $B"`}
		u.Muster(slices.Concat(add, []string{"--"}, native)...)
	}
	seen := func(pool string) string { return u.Muster("run", "--pool", pool, "--shell", `printf %s "$SEEN"`) }
	u.Equal(seen("slurm"), "hunter2 1")
	u.Equal(seen("gridengine"), "hunter2 2")
	u.Equal(seen("kubernetes"), `hunter2\ hunter2"`)
	u.Contains(u.Read("arguments"), "--export=A_TOKEN,B=1", "-v A_TOKEN,B=2", "--env A_TOKEN=")
	u.NotContains(u.Read("arguments"), "hunter2")
}
