package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/pilot"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// A rental is a pilot that this process has submitted for its own job, and that ends with it.
type rental struct {
	pilot  uint32
	system batch.System
	job    batch.Job
}

// rentedSite is the workspace's server or a temporary one, with a pilot of each description, once all have joined.
func (a *app) rentedSite(ctx context.Context, pilots []*pb.PoolSpec) (*site, error) {
	dir, named, err := a.workspace()
	if err != nil {
		return nil, err
	}
	s, err := joinServer(ctx, dir, nil, true)
	if s == nil && err == nil {
		if s = (&site{fresh: !named}); s.fresh {
			dir, err = workspace.NewRun()
		}
		if err = usage(err); err == nil {
			err = s.serve(dir, os.Getenv(listenVariable))
		}
	}
	for i := 0; err == nil && i < len(pilots); i++ {
		err = s.rent(ctx, pilots[i])
	}
	for i := 0; err == nil && i < len(pilots); i++ {
		err = a.awaitRental(s.watching(ctx), s, s.rentals[i])
	}
	if err != nil && s != nil {
		s.close()
	}
	return s, err
}

func (s *site) rent(ctx context.Context, description *pb.PoolSpec) error {
	dir := workspace.Dir(s.Workspace())
	system, err := systems.Named(description.System)
	if err != nil {
		return err
	}
	owner, err := wire.ReadCredentials(dir.Key())
	if err != nil {
		return err
	}
	server := remote.New(dir)
	defer server.Close()
	adopted, err := server.Adopt(ctx, &pb.AdoptRequest{Request: remote.NewRequestID(), System: system.Name(), Nodes: description.Nodes})
	if err != nil {
		return cmp.Or(context.Cause(ctx), remote.Cause(err))
	}
	launch := batch.Launch{Pool: description, Tag: "muster-" + strings.ToLower(rand.Text()[:12]), Tied: true}
	if launch.Files, err = pilot.Prepare(adopted.Pilot, true, owner, pilot.Ticket(dir, system, description)); err != nil {
		return err
	}
	if err := os.WriteFile(launch.Log, nil, 0o600); err != nil {
		return err
	}
	r := rental{adopted.Pilot, system, batch.Job{Tag: launch.Tag, Pool: description, Files: launch.Files}}
	r.job.ID, err = system.Submit(ctx, launch)
	s.rentals = append(s.rentals, r)
	return cmp.Or(context.Cause(ctx), err)
}

func (a *app) awaitRental(ctx context.Context, s *site, r rental) error {
	said := ""
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		pilots, err := s.Pilots(ctx)
		if err != nil {
			return err
		}
		p := pilots[r.pilot-1]
		if p.Connected >= p.Nodes {
			return nil
		}
		statuses, err := r.system.Query(ctx, []batch.Job{r.job})
		if err != nil {
			return err
		}
		news := strings.TrimSpace(statuses[0].Detail + "\n" + p.Reason)
		if state := statuses[0].State; state == batch.Ended || state == batch.Failed || p.State != "running" {
			return fmt.Errorf("%w: %s", errNoAgent, news)
		}
		if news != said && time.Since(began) > slowStartTime {
			a.say("waiting for %s: %s", r.system.Name(), news)
			said = news
		}
	}
}

// giveBack also ends the pilot on a server that lasts, which would otherwise wait for nodes that never joined.
func (s *site) giveBack(r rental) {
	ctx, cancel := context.WithTimeout(context.Background(), pilotExitTimeout)
	defer cancel()
	_ = r.system.Cancel(ctx, r.job)
	if s.temporary() {
		return
	}
	if file, err := os.OpenFile(r.job.Log, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = fmt.Fprintln(file, batch.EndMark)
		_ = file.Close()
	}
}
