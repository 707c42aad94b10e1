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

// saysWhere reports whether one of muster's own flags says where to run.
func (a *arguments) saysWhere() bool { return a.has("--pool") || a.has("--here") }

// master is "" unless the job is to run on Mesos. Any flag that says where to run comes before the variable.
func (a *arguments) master() string {
	if a.has("--master") || a.saysWhere() {
		return a.value("--master", "")
	}
	return os.Getenv("MESOS_MASTER")
}

// onMesos describes a pilot for each role, with a node for each member, and moves the task's container to them.
func (a *arguments) onMesos(d *option.Draft, roles []role) (pilots []*pb.PoolSpec, _ error) {
	native := a.mesosArguments(d.Container)
	if len(d.Container.Image) > 0 {
		d.Container = &pb.Container{}
	}
	for _, r := range roles {
		if r.Size == 0 {
			continue
		}
		// Only the nodes that were asked for on the role's behalf have this resource.
		r.needs.Named = map[string]int64{r.Name + "_" + strings.ToLower(rand.Text()[:6]): 1}
		pilot := &pb.PoolSpec{
			Name:            r.Name,
			System:          "mesos",
			Nodes:           uint32(r.Size),
			MaxPilots:       1,
			TimeLimit:       int64(time.Hour),
			NativeArguments: text.Bytes(native),
			Resources:       proto.CloneOf(r.needs),
		}
		pilot.Resources.MilliGpus = int64(units.Whole(r.needs.MilliGpus)) * units.Milli
		if _, _, err := systems.CheckPool(pilot); err != nil {
			return nil, err
		}
		// The limit was there only for the check, as a pool must have one. These pilots last as long as tfrun does.
		pilot.TimeLimit = 0
		pilots = append(pilots, pilot)
	}
	return pilots, nil
}

func (a *arguments) mesosArguments(container *pb.Container) []string {
	command := text.Valid(text.Shorten(strings.Join(secret.MaskWords(a.command), " "), 200))
	native := []string{
		"--master=" + a.master(),
		"--role=" + a.value("--role", "*"),
		"--containerizer=" + cmp.Or(a.value("--containerizer_type", ""), "mesos"),
		"--name=" + cmp.Or(a.value("--name", ""), "[tensorflow] "+command),
	}
	if len(container.Image) == 0 {
		return native
	}
	native = append(native, "--image="+string(container.Image), fmt.Sprint("--force-pull=", container.Pull))
	for _, volume := range container.Volumes {
		native = append(native, "--volume="+option.FormatVolume(volume))
	}
	return native
}
