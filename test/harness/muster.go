package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/client"
)

// List runs a muster command with --json.
func List[T any](u *User, arguments ...string) (list []T) {
	u.T.Helper()
	decoder := json.NewDecoder(strings.NewReader(u.Muster(append(arguments, "--json")...)))
	for {
		var item T
		err := decoder.Decode(&item)
		if err == io.EOF {
			return list
		}
		u.Check(err)
		list = append(list, item)
	}
}

// Status is `muster status`.
func (u *User) Status() client.Status { return List[client.Status](u, "status")[0] }

// Tasks is `muster tasks`.
func (u *User) Tasks(target string) []client.Task { return List[client.Task](u, "tasks", target) }

// Nodes is `muster nodes`.
func (u *User) Nodes() []client.Node { return List[client.Node](u, "nodes") }

// Pilots is `muster pilots`.
func (u *User) Pilots() []client.Pilot { return List[client.Pilot](u, "pilots") }

// Agent starts `muster agent`, and returns when its node can take work.
func (u *User) Agent(name string, flags ...string) *Command {
	u.T.Helper()
	agent := u.Start(append([]string{"muster", "agent", "--name", name}, flags...)...)
	u.Await("node "+name, func() bool {
		return slices.ContainsFunc(u.Nodes(), func(n client.Node) bool { return n.Name == name && n.Connected })
	})
	return agent
}

// AwaitRunning waits until the server knows of n running tasks.
func (u *User) AwaitRunning(n int64) {
	u.T.Helper()
	u.Await(fmt.Sprint(n, " running tasks"), func() bool { return u.Status().Tasks.Running == n })
}
