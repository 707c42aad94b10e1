// Package harness runs the real muster binary for tests.
//
// A package's TestMain calls Main, which builds the binary. Each test then makes a User, and runs commands as that
// user would. A User's methods end the test when a command or a check fails, so tests handle no errors themselves.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// raceVariable turns the race detector on in the binary. Its value is where the detector writes what it finds.
const raceVariable = "MUSTER_TEST_RACE"

// Binary is the muster that Main has built.
var Binary string

// Main builds muster where any user can run it, and runs the tests.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "muster-binary-")
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot make a folder for muster:", err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()
	Binary = filepath.Join(dir, "muster")
	if err := build(Binary); err != nil {
		fmt.Fprintln(os.Stderr, "cannot build muster:", err)
		return 1
	}
	return m.Run()
}

func build(binary string) error {
	command := exec.Command("go", "build", "-o", binary)
	command.Stderr = os.Stderr
	if os.Getenv(raceVariable) == "" {
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
	} else {
		command.Env = append(os.Environ(), "CGO_ENABLED=1")
		command.Args = append(command.Args, "-race")
	}
	command.Args = append(command.Args, "github.com/muster-hpc/muster/cmd/muster")
	if err := command.Run(); err != nil {
		return err
	}
	return os.Chmod(filepath.Dir(binary), 0o755)
}
