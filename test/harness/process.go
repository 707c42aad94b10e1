package harness

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Processes returns the command lines of the live processes that stem from this user's commands, by id.
func (u *User) Processes() map[int]string {
	found := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		environment, _ := os.ReadFile(path + "/environ")
		words, _ := os.ReadFile(path + "/cmdline")
		if bytes.Contains(environment, []byte(u.Home)) || bytes.Contains(words, []byte(u.Home)) {
			pid, _ := strconv.Atoi(filepath.Base(path))
			found[pid] = strings.ReplaceAll(string(words), "\x00", " ")
		}
	}
	return found
}

// AwaitNoProcesses waits until nothing that the user started is left.
func (u *User) AwaitNoProcesses() {
	u.T.Helper()
	defer func() {
		if u.T.Failed() {
			u.T.Log("processes:", u.Processes())
		}
	}()
	u.Await("all processes to end", func() bool { return len(u.Processes()) == 0 })
}

// Alive reports whether a process exists and is no zombie.
func Alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}
