package agent

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/clustertask"
)

// The members of a cluster are muster itself, which finds the framework on the node and starts it.

// writeLocation accepts a nil seat.
func (p *part) writeLocation(seat *pb.ClusterLocation) error {
	if seat == nil {
		return nil
	}
	seat.SparePort = p.ports.numbers[len(p.ports.numbers)-1]
	data, err := proto.Marshal(seat)
	return cmp.Or(err, os.WriteFile(filepath.Join(p.folder, clustertask.LocationFile), data, 0o600))
}

func (d *description) becomeMuster() {
	// This holds even if an upgrade has replaced the file.
	d.process.Path, d.process.Args = "/proc/self/exe", []string{"muster", clustertask.ProcessCommand}
}

// Tell is how a cluster's head gives a notice to the server.
func Tell(folder string, notice *pb.ClusterNotice) error {
	data, err := proto.Marshal(notice)
	if answer := callPart(folder, callRequest{Notice: data}, nil, err); answer.ExitCode != 0 {
		return errors.New(cmp.Or(answer.Problem, "the cluster is ending"))
	}
	return nil
}

func (p *part) passOnNotice(c *call) {
	notice := &pb.ClusterNotice{}
	if err := proto.Unmarshal(c.Notice, notice); err != nil {
		c.refuse(err.Error())
		return
	}
	p.say(&pb.PartReport{Notice: notice})
	c.finish(callAnswer{})
}
