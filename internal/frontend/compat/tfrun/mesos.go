package tfrun

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/option"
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
func (a *arguments) onMesos(d *option.Draft, roles []role) (pilots []*pb.PoolSpec, _ error) {
	native := []string{
		"--master=" + a.master(), "--role=" + a.last("--role", "*"), "--containerizer=" + cmp.Or(a.last("--containerizer_type", ""), "mesos"),
		"--name=" + cmp.Or(a.last("--name", ""), "[tensorflow] "+text.Valid(text.Shorten(strings.Join(secret.MaskWords(a.command), " "), 200))),
	}
	if container := d.Container; len(container.Image) > 0 {
		native = append(native, "--image="+string(container.Image), fmt.Sprint("--force-pull=", container.Pull))
		for _, volume := range container.Volumes {
			native = append(native, "--volume="+option.FormatVolume(volume))
		}
		d.Container = &pb.Container{}
	}
	for _, r := range roles {
		if r.Size == 0 {
			continue
		}
		// Only the nodes that were asked for on the role's behalf have this resource.
		r.needs.Named = map[string]int64{r.Name + "_" + strings.ToLower(rand.Text()[:6]): 1}
		pilot := &pb.PoolSpec{
			Name: r.Name, System: "mesos", Nodes: uint32(r.Size), MaxPilots: 1, TimeLimit: int64(time.Hour),
			NativeArguments: text.Bytes(native), Resources: proto.CloneOf(r.needs),
		}
		pilot.Resources.MilliGpus = int64(units.Whole(r.needs.MilliGpus)) * units.Milli
		if _, _, err := systems.CheckPool(pilot); err != nil {
			return nil, err
		}
		// A pool must have a limit. These last as long as tfrun does.
		pilot.TimeLimit = 0
		pilots = append(pilots, pilot)
	}
	return pilots, nil
}
