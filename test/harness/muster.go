package harness

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/client"
)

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

// Equal checks a value.
func (u *User) Equal(got, want any) {
	u.T.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		u.T.Fatalf("-want +got:\n%s", difference)
	}
}

// Number reads a whole number.
func (u *User) Number(s string) int {
	u.T.Helper()
	n, err := strconv.Atoi(s)
	u.Check(err)
	return n
}

// Numbers returns first to last, sorted as text like SortedLines.
func Numbers(first, last int) []string {
	var numbers []string
	for n := first; n <= last; n++ {
		numbers = append(numbers, strconv.Itoa(n))
	}
	slices.Sort(numbers)
	return numbers
}
