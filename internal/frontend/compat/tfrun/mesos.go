package tfrun

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// master is "" unless the job is to run on Mesos. muster's own ways to say where come before the variable.
func (a *arguments) master() string {
	if a.has("--master") || a.has("--pool") || a.has("--here") {
		return a.last("--master", "")
	}
	return os.Getenv("MESOS_MASTER")
}

// onMesos describes a pilot for each role, with a node for each member, and moves the task's container to them.
func (a *arguments) onMesos(task *client.TaskSpec) (pilots []*pb.PoolSpec, _ error) {
	native := []string{
		"--master=" + a.master(), "--role=" + a.last("--role", "*"), "--containerizer=" + cmp.Or(a.last("--containerizer_type", ""), "mesos"),
		"--name=" + cmp.Or(a.last("--name", ""), "[tensorflow] "+text.Valid(text.Shorten(strings.Join(secret.MaskWords(a.command), " "), 200))),
	}
	if task.Image != "" {
		native = append(native, "--image="+task.Image, fmt.Sprint("--force-pull=", task.Pull))
		for _, volume := range task.Volumes {
			native = append(native, "--volume="+volume)
		}
		task.Image, task.Volumes, task.Pull = "", nil, false
	}
	for i := range task.Gang.Roles {
		role := &task.Gang.Roles[i]
		if role.Ranks == 0 {
			continue
		}
		// Only the nodes that were asked for on the role's behalf have this.
		seat := role.Name + "_" + strings.ToLower(rand.Text()[:6])
		role.Needs.Named = map[string]int64{seat: 1}
		pilot := &pb.PoolSpec{
			Name: role.Name, System: "mesos", Nodes: uint32(role.Ranks), MaxPilots: 1, TimeLimit: int64(time.Hour), NativeArguments: text.Bytes(native),
			Resources: &pb.Resources{
				MilliCpus: units.ToMilli(role.Needs.CPUs), MilliGpus: int64(units.Whole(units.ToMilli(role.Needs.GPUs))) * units.Milli,
				MemoryMib: role.Needs.MemoryMiB, Named: role.Needs.Named,
			},
		}
		if _, _, err := systems.CheckPool(pilot); err != nil {
			return nil, err
		}
		// A pool must have a limit. These last as long as tfrun does.
		pilot.TimeLimit = 0
		pilots = append(pilots, pilot)
	}
	return pilots, nil
}
