package core

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	clusterjob "github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Requests here may well be refused. That must change nothing, which the checks at the end would show.

func jobName(id uint32) string { return fmt.Sprint(id) }

func (s *simulation) randomJob() uint32 { return uint32(1 + s.draw.below(len(s.jobs)+1)) }

func (s *simulation) randomTarget() string {
	if s.draw.oneIn(2) {
		return fmt.Sprint(s.randomJob(), ".", s.draw.below(mostArraySize))
	}
	return jobName(s.randomJob())
}

func (s *simulation) newSubmission(job *pb.JobSpec) {
	id := fmt.Sprint("request-", len(s.submissions))
	submitted := &submission{request: &pb.SubmitRequest{Request: id, Spec: job}}
	s.submissions = append(s.submissions, submitted)
	s.send(submitted)
}

func (s *simulation) submitJob() {
	job := s.draw.job()
	job.Name = fmt.Sprint("job-", len(s.submissions))
	if s.draw.oneIn(4) {
		job.After = []string{jobName(s.randomJob())}
	}
	s.newSubmission(job)
}

func (s *simulation) submitCluster() {
	request := clusterjob.Request{Framework: "spark", Workers: s.draw.below(3), Worker: &pb.Resources{}}
	if s.draw.oneIn(2) {
		request.Worker.MilliCpus = 1000
	}
	job := &pb.JobSpec{}
	s.check(request.Fill(job))
	job.Name = fmt.Sprint("cluster-", len(s.submissions))
	job.Cluster.Timeout = int64(time.Minute)
	s.newSubmission(job)
}

// send is a client's try. No crash may cost a job that was acknowledged, and no repetition may make a second.
func (s *simulation) send(submitted *submission) {
	response, err := s.Submit(proto.CloneOf(submitted.request))
	if submitted.acknowledged != 0 && !s.jobs[submitted.acknowledged-1].isForgotten {
		s.equal(response.GetJob().GetId(), submitted.acknowledged)
	}
	// It may name a job that has been lost unacknowledged, or forgotten.
	if err == nil {
		submitted.job = response.Job.Id
	}
}

func (s *simulation) repeatSubmission() {
	if len(s.submissions) > 0 {
		s.send(pick(s.draw, s.submissions...))
	}
}

// resumeJob gives a job's first group other needs, or its last one another command.
func (s *simulation) resumeJob() {
	if len(s.submissions) == 0 {
		return
	}
	submitted := pick(s.draw, s.submissions...)
	job := proto.CloneOf(submitted.request.Spec)
	if job.Cluster != nil || s.jobsByName[job.Name] == nil {
		return
	}
	job.Groups[0].Template.Needs.MilliCpus = pick[int64](s.draw, 1000, 2000)
	if s.draw.oneIn(2) {
		job.Groups[len(job.Groups)-1].Template.Cwd = []byte("edited")
	}
	_, _ = s.Submit(&pb.SubmitRequest{Spec: job, Resume: true})
}

func (s *simulation) retryTasks() {
	request := &pb.ChangeRequest{Target: s.randomTarget(), Succeeded: s.draw.oneIn(3)}
	if s.draw.oneIn(4) {
		request.Amendment = &pb.Amendment{Sizing: &pb.Sizing{Memory: "100M"}}
	}
	_, _ = s.Retry(request)
}

func (s *simulation) runHooks() {
	for _, order := range s.StartHooks() {
		if !s.draw.oneIn(4) {
			s.HookEnded(order.Job.Id, "")
		}
	}
}

// forgetJob is a request, its commit and a compaction. Before and after, the journal must give the same state.
func (s *simulation) forgetJob() {
	if s.Forget([]uint32{s.randomJob()}) != nil {
		return
	}
	s.commit()
	before := s.replayed()
	s.compact()
	s.checkSame(s.replayed(), before)
}

func (s *simulation) scaleCluster() {
	if len(s.clusters) > 0 {
		name := pick(s.draw, s.clusters...).job.spec.Name
		_, _ = s.ScaleCluster(&pb.ScaleClusterRequest{Name: name, Workers: uint32(s.draw.below(4))})
	}
}

func (s *simulation) randomSelection() *pb.Selection {
	switch {
	case len(s.pools) > 0 && s.draw.oneIn(4):
		return &pb.Selection{Pool: pick(s.draw, s.Pools()...).Spec.Name}
	case len(s.liveNodes) > 0:
		return &pb.Selection{Nodes: []string{pick(s.draw, s.liveNodes...).name()}}
	}
	return &pb.Selection{All: true}
}

func (s *simulation) drainNode() {
	request := &pb.DrainRequest{Selection: s.randomSelection()}
	if s.draw.oneIn(2) {
		request = &pb.DrainRequest{Selection: &pb.Selection{All: true}, Undo: true}
	}
	_, _ = s.Drain(request)
}

func (s *simulation) turnNodeOff() {
	how := pick(s.draw, pb.OffType_OFF_TYPE_PEACEFUL, pb.OffType_OFF_TYPE_GRACEFUL, pb.OffType_OFF_TYPE_FAST)
	_, _ = s.Off(&pb.OffRequest{Selection: s.randomSelection(), Type: how, Grace: int64(5 * time.Second)})
}

func (s *simulation) onAgent(act func(*fakeAgent)) {
	if len(s.agents) > 0 {
		act(pick(s.draw, s.agents...))
	}
}

func onAgent(act func(*fakeAgent)) func(*simulation) {
	return func(s *simulation) { s.onAgent(act) }
}

func (s *simulation) exitCode() int32 {
	if s.draw.oneIn(8) {
		return 1
	}
	return 0
}

// endTask ends any of a node's tasks, so some take minutes while others take no time.
func (s *simulation) endTask() {
	s.onAgent(func(a *fakeAgent) {
		if len(a.running) > 0 {
			outcome := pb.Outcome_OUTCOME_EXITED
			if s.draw.oneIn(12) {
				outcome = pb.Outcome_OUTCOME_OUT_OF_MEMORY
			}
			a.end(pick(s.draw, a.running...).taskKey, outcome, s.exitCode())
			a.start()
		}
	})
}

func (s *simulation) endPart() { s.onAgent(func(a *fakeAgent) { a.finishPart(s.exitCode()) }) }

func (s *simulation) reconnect() {
	s.onAgent(func(a *fakeAgent) {
		if a.session == 0 {
			a.connect()
		}
	})
}

func (s *simulation) letTimePass() {
	const short = 60 * time.Millisecond
	d := pick(s.draw, time.Millisecond, short, short, short, short, time.Second, time.Second, 20*time.Second)
	s.advance(d)
	s.Tick(d)
	s.enforceTimeLimits()
}

func (s *simulation) passLease() {
	const step = 10 * time.Second
	for range 8 {
		s.advance(step)
		s.Tick(step)
	}
	s.enforceTimeLimits()
}

// loseNode kills an agent or cuts it off, and lets the lease run out.
func (s *simulation) loseNode() {
	s.onAgent(func(a *fakeAgent) {
		if s.draw.oneIn(2) {
			a.startOver(a.id + "+")
		}
		a.loseConnection()
		s.passLease()
	})
}

// crash loses the orders to the batch system too, and the answers that have not reached their clients.
func (s *simulation) crash() {
	s.restart()
	s.batch = nil
	for _, submitted := range s.submissions {
		submitted.job = 0
	}
}

func (s *simulation) fillOrFreeDisk() {
	if !s.isOnHold() && s.draw.oneIn(3) {
		s.Hold("the disk is full")
	} else {
		s.Hold("")
	}
}

// writeSharedFiles reports whether any task waited for that.
func (s *simulation) writeSharedFiles() (hasEnded bool) {
	for _, update := range s.Collect(func(uint32, int) bool { return false }) {
		s.Written(update.Job, update.Ended, "")
		hasEnded = hasEnded || len(update.Ended) > 0
	}
	return hasEnded
}
