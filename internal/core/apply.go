package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Apply changes the stored state by one fact. It decides nothing, so facts from any release mean the same.
func (c *Core) Apply(fact *pb.Fact) error {
	if fact.GetServerStarted() != nil {
		c.outages = append(c.outages, outage{c.history.now, fact.Time})
	}
	c.history.advance(fact.Time)
	c.answers.expire(fact.Time)
	err := c.applyToWork(fact)
	c.ends.finishFact(fact)
	c.history.count(c.tasks)
	return err
}

func (c *Core) applyToWork(fact *pb.Fact) error {
	switch kind := fact.Kind.(type) {
	case *pb.Fact_ServerStarted:
		c.agentTimeout = time.Duration(kind.ServerStarted.AgentTimeout)
		return nil
	case *pb.Fact_TasksAssigned:
		return c.applyTasksAssigned(fact, kind.TasksAssigned)
	case *pb.Fact_NodeReported:
		return c.applyNodeReported(fact, kind.NodeReported)
	case *pb.Fact_GangAssigned:
		return c.applyGangAssigned(fact, kind.GangAssigned)
	case *pb.Fact_GangLaunched:
		return c.applyGangLaunched(fact, kind.GangLaunched)
	case *pb.Fact_GangEnded:
		return c.applyGangEnded(fact, kind.GangEnded.Result)
	case *pb.Fact_ClusterScaled:
		return c.applyClusterScaled(fact, kind.ClusterScaled)
	case *pb.Fact_ClusterFailed:
		return c.applyClusterFailed(kind.ClusterFailed)
	case *pb.Fact_TasksCancelled:
		return c.applyTasksCancelled(fact, kind.TasksCancelled)
	case *pb.Fact_FileFound:
		return c.applyFileFound(kind.FileFound)
	case *pb.Fact_OutputWritten:
		return c.applyOutputWritten(fact, kind.OutputWritten)
	case *pb.Fact_TasksRetried:
		return c.applyTasksRetried(fact, kind.TasksRetried)
	}
	return c.applyToJobs(fact)
}

func (c *Core) applyToJobs(fact *pb.Fact) error {
	switch kind := fact.Kind.(type) {
	case *pb.Fact_JobSubmitted:
		return c.applyJobSubmitted(fact, kind.JobSubmitted)
	case *pb.Fact_JobRevised:
		return c.applyJobRevised(kind.JobRevised)
	case *pb.Fact_JobsForgotten:
		return c.applyJobsForgotten(fact, kind.JobsForgotten)
	case *pb.Fact_TasksOutdated:
		return c.applyTasksOutdated(kind.TasksOutdated)
	case *pb.Fact_JobReplaced:
		return c.applyJobReplaced(kind.JobReplaced)
	case *pb.Fact_HookRan:
		return c.applyHookRan(kind.HookRan)
	case *pb.Fact_MemoryLearned:
		return c.applyMemoryLearned(kind.MemoryLearned)
	}
	return c.applyToMachines(fact)
}

func (c *Core) applyToMachines(fact *pb.Fact) error {
	switch kind := fact.Kind.(type) {
	case *pb.Fact_NodeJoined:
		return c.applyNodeJoined(fact, kind.NodeJoined)
	case *pb.Fact_NodeGone:
		return c.applyNodeGone(kind.NodeGone)
	case *pb.Fact_NodesDrained:
		return c.applyNodesDrained(fact, kind.NodesDrained)
	case *pb.Fact_OffOrdered:
		return c.applyOffOrdered(fact, kind.OffOrdered)
	case *pb.Fact_PoolPaused:
		return c.applyPoolPaused(kind.PoolPaused)
	case *pb.Fact_PoolSet:
		c.applyPoolSet(fact, kind.PoolSet)
		return nil
	case *pb.Fact_PoolRemoved:
		return c.applyPoolRemoved(fact, kind.PoolRemoved)
	case *pb.Fact_PilotRequested:
		return c.applyPilotRequested(fact, kind.PilotRequested)
	case *pb.Fact_PilotSubmitted:
		return c.changePilot(kind.PilotSubmitted.Pilot, func(p *pilot) { p.batchID = kind.PilotSubmitted.BatchId })
	case *pb.Fact_PilotStarted:
		return c.changePilot(kind.PilotStarted.Pilot, func(p *pilot) { p.started = fact.Time })
	case *pb.Fact_PilotEnded:
		return c.changePilot(kind.PilotEnded.Pilot, func(p *pilot) {
			p.end(fact.Time, kind.PilotEnded)
			c.notePilotGivenUp(p)
		})
	case *pb.Fact_PilotCleared:
		return c.changePilot(kind.PilotCleared.Pilot, c.clearPilot)
	}
	return errors.New("it holds a kind of fact that this muster does not know: upgrade muster")
}

// numbered returns the job, node or pilot that a fact names.
func numbered[T any](list []*T, kind string, number uint32) (*T, error) {
	if number == 0 || int(number) > len(list) {
		return nil, fmt.Errorf("there is no %s %d", kind, number)
	}
	return list[number-1], nil
}

func checkNext[T any](list []*T, kind string, number uint32) error {
	if int(number) != len(list)+1 {
		return fmt.Errorf("%s %d follows %s %d", kind, number, kind, len(list))
	}
	return nil
}
