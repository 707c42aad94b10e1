// Package test runs the real binary as a user would.
package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/muster-hpc/muster/test/harness"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && filters[os.Args[1]] != nil {
		panic(execFiltered(filters[os.Args[1]], os.Args[2:]))
	}
	os.Exit(harness.Main(m))
}

// TestScripts runs scripts/*.txtar. `exits N COMMAND...` runs a command that must exit with N.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "scripts",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(harness.Binary)+":/usr/local/bin:/usr/bin:/bin")
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("MUSTER_WORKSPACE", filepath.Join(env.WorkDir, "ws"))
			env.Setenv("MUSTER_LISTEN", "127.0.0.1")
			env.Defer(func() { stopServer(filepath.Join(env.WorkDir, "ws")) })
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, words []string) {
				err := ts.Exec(words[1], words[2:]...)
				if err == nil || !strings.HasSuffix(err.Error(), "exit status "+words[0]) {
					ts.Fatalf("want exit status %s, got %v", words[0], err)
				}
			},
		},
	})
}

func stopServer(workspace string) {
	_ = exec.Command(harness.Binary, "down", "--workspace", workspace).Run()
}
