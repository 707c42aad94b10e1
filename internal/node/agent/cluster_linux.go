package agent

import (
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/clustertask"
)

// The members of a cluster are muster itself, which finds the framework on the node and starts it.

func (at *attempt) isInCluster() bool { return at.part != nil && at.part.isCluster }

// isClusterDaemon is true of a head or a worker.
func (at *attempt) isClusterDaemon() bool {
	if !at.isInCluster() {
		return false
	}
	roster := at.part.roster
	role := roster.Members[at.member-1].Role
	return roster.Roles[role].Name != spec.DriverRole
}

// writeLocation tells a cluster's members where they are. The location is nil in any other gang.
func (p *part) writeLocation(location *pb.ClusterLocation) error {
	if location == nil {
		return nil
	}
	location.SparePort = p.ports.numbers[len(p.ports.numbers)-1]
	data, err := proto.Marshal(location)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(p.folder, clustertask.LocationFile), data, 0o600)
}

// ownProgram holds even if an upgrade has replaced the file.
const ownProgram = "/proc/self/exe"

func (p *launchPlan) runMusterItself() {
	p.process.Path = ownProgram
	p.process.Args = []string{"muster", clustertask.ProcessCommand}
}

// passOnNotice takes a call from Tell.
func (p *part) passOnNotice(c *call) {
	notice := &pb.ClusterNotice{}
	if err := proto.Unmarshal(c.Notice, notice); err != nil {
		c.refuse(err.Error())
		return
	}
	p.report(&pb.PartReport{Notice: notice})
	c.finish(callAnswer{})
}
