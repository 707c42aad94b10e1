package core

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	mostPilots = 3
	pilotTime  = 3 * time.Minute
	idleTime   = 10 * time.Second
)

// A batchJob is a pilot as the batch system has it.
type batchJob struct {
	pool       *pb.PoolSpec
	hasStarted bool
}

func (s *simulation) setPool(name string, nodes uint32, isNew bool) {
	pool := &pb.PoolSpec{Name: name, Nodes: nodes, MaxPilots: mostPilots, TimeLimit: int64(pilotTime)}
	pool.Idle = int64(idleTime)
	s.check(s.SetPool(&pb.SetPoolRequest{Spec: pool, Create: isNew}, ownNodes[0].Proto()))
}

func (s *simulation) addRandomPool() {
	s.poolsAdded++
	s.setPool(fmt.Sprint("pool-", s.poolsAdded), pick[uint32](s.draw, 1, 2), true)
}

func (s *simulation) changePool() {
	if len(s.pools) == 0 || len(s.pools) == 1 && s.draw.oneIn(3) {
		s.addRandomPool()
		return
	}
	pool := pick(s.draw, s.Pools()...).Spec
	if s.draw.oneIn(2) {
		s.check(s.RemovePool(&pb.RemovePoolRequest{Name: pool.Name}))
	} else {
		s.setPool(pool.Name, pool.Nodes, false)
	}
}

func (s *simulation) onBatchJob(act func(pilot uint32)) {
	if len(s.batchJobs) > 0 {
		act(pick(s.draw, slices.Sorted(maps.Keys(s.batchJobs))...))
	}
}

// answerBatchOrder takes the oldest. A command that fails may have had its effect all the same.
func (s *simulation) answerBatchOrder(fails bool) {
	if len(s.batch) == 0 {
		return
	}
	order := s.batch[0]
	s.batch = s.batch[1:]
	hasEffect := !fails || s.draw.oneIn(2)
	if hasEffect && order.Submit {
		s.queueBatchJob(order)
	} else if hasEffect {
		s.endBatchJob(order.ID)
	}
	switch {
	case order.Submit && fails:
		s.PilotSubmitted(order.ID, "", "it timed out")
	case order.Submit:
		s.PilotSubmitted(order.ID, fmt.Sprint(order.ID), "")
	case fails:
		s.PilotCleared(order.ID, "it timed out")
	default:
		s.PilotCleared(order.ID, "")
	}
}

func (s *simulation) queueBatchJob(order BatchOrder) {
	s.batchJobs[order.ID] = &batchJob{pool: order.Pool}
	ofPool := 0
	for _, job := range s.batchJobs {
		if job.pool.Name == order.Pool.Name {
			ofPool++
		}
	}
	if ofPool > mostPilots {
		s.t.Fatalf("%s has %d jobs in the batch system", order.Pool.Name, ofPool)
	}
}

func (s *simulation) startBatchJob(pilot uint32) {
	job := s.batchJobs[pilot]
	if job.hasStarted {
		return
	}
	job.hasStarted = true
	s.timeLeft = pilotTime
	for range job.pool.Nodes {
		s.newAgent(ownNodes[0], pilot).connect()
	}
}

func (s *simulation) endBatchJob(pilot uint32) {
	delete(s.batchJobs, pilot)
	for _, a := range s.agents {
		if a.pilot == pilot {
			a.exit()
		}
	}
}

// enforceTimeLimits has agents leave shortly before their end, and kills those that are still there after it.
func (s *simulation) enforceTimeLimits() {
	const lead = 5 * time.Second
	for _, a := range s.agents {
		switch {
		case a.ends.IsZero():
		case s.clock.After(a.ends):
			s.endBatchJob(a.pilot)
		case s.clock.Add(lead).After(a.ends):
			a.leave("its time is up")
		}
	}
}

func (s *simulation) pollBatchSystem() {
	for _, ref := range s.Watched() {
		job := s.batchJobs[ref.ID]
		hasAgents := slices.ContainsFunc(s.agents, func(a *fakeAgent) bool { return a.pilot == ref.ID })
		if job == nil || job.hasStarted && !hasAgents {
			delete(s.batchJobs, ref.ID)
			s.PilotOver(ref.ID, false, "it has left the queue")
		} else {
			s.PilotSeen(ref.ID, fmt.Sprint(ref.ID), job.hasStarted)
		}
	}
}
