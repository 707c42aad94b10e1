package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/collect"
)

// A task whose output goes to a collected file ends in two steps: its node reports its result, and then the server says that
// the file has its output. So nothing that waits for the task finds the file short.

// collection is how a job's collected files stand.
type collection struct {
	// unwritten has the state that each task between the two steps will end in.
	unwritten map[uint32]pb.TaskState
	// grown has the running tasks that have new output for a live file.
	grown ranges.Set
	// round rises when tasks run again, whose old output must leave the files.
	round int
	found map[string]int64
}

func (j *job) onNodes() int { return j.held - len(j.collection.unwritten) }

func isFinal(state pb.TaskState) bool { return state != waiting }

func (c *Core) awaitWriting(j *job, result *pb.Result) {
	if j.collection.unwritten == nil {
		j.collection.unwritten = map[uint32]pb.TaskState{}
	}
	j.collection.unwritten[result.Slot] = result.Next
	c.toCollect[j] = true
}

func (c *Core) noteGrowth(g *group, slot uint32) {
	if g.collectsLive {
		g.job.collection.grown.Add(ranges.One(slot))
		c.toCollect[g.job] = true
	}
}

// HasCollecting reports whether Collect would return anything.
func (c *Core) HasCollecting() bool { return len(c.toCollect) > 0 }

// Collect hands over what is new for collected files. knows says whether the caller has a job's tasks that ended before.
func (c *Core) Collect(knows func(job uint32, round int) bool) (news []collect.Update) {
	for _, j := range slices.SortedFunc(maps.Keys(c.toCollect), func(a, b *job) int { return cmp.Compare(a.id, b.id) }) {
		next := collect.Update{Job: j.id, Spec: j.spec, Round: j.collection.round, Found: maps.Clone(j.collection.found), Finished: j.tasks.unfinished() == 0}
		for _, slot := range slices.Sorted(maps.Keys(j.collection.unwritten)) {
			next.Ended = append(next.Ended, j.collected(slot))
		}
		for slot := range j.collection.grown.All() {
			if r := j.ledger.peek(slot); !next.Finished && r.is(running) && r.outcome == 0 {
				next.Running = append(next.Running, j.collected(slot))
			}
		}
		if !next.Finished && !knows(j.id, next.Round) {
			next.Earlier = j.written()
		}
		j.collection.grown, news = nil, append(news, next)
	}
	clear(c.toCollect)
	return news
}

func (j *job) collected(slot uint32) collect.Attempt {
	r := j.ledger.peek(slot)
	attempt := collect.Attempt{Slot: slot, Number: r.attempts, First: cmp.Or(j.continuedFrom(slot), r.attempts), Output: r.output}
	if kept := j.ledger.gangOf(slot, r); kept != nil {
		attempt.Parts = kept.parts
	}
	return attempt
}

// written lists the tasks that have ended with some output.
func (j *job) written() (attempts []collect.Attempt) {
	for slot, r := range j.ledger.current {
		if r.outcome != 0 && r.output != 0 && !r.is(running) && j.groupOf(slot).collects {
			attempts = append(attempts, j.collected(slot))
		}
	}
	return attempts
}

// FileFound records the length of a file that a job is about to add to.
func (c *Core) FileFound(job uint32, path string, length int64) {
	c.emit(&pb.Fact{Kind: &pb.Fact_FileFound{FileFound: &pb.FileFound{Job: job, Path: []byte(path), Length: length}}})
}

func (c *Core) applyFileFound(found *pb.FileFound) error {
	j, err := numbered(c.jobs, "job", found.Job)
	if err != nil {
		return err
	}
	if j.collection.found == nil {
		j.collection.found = map[string]int64{}
	}
	j.collection.found[string(found.Path)] = found.Length
	return nil
}

// Written ends tasks whose output is in their files, or else cannot be for the given problem.
func (c *Core) Written(job uint32, attempts []collect.Attempt, problem string) {
	j := c.jobs[job-1]
	var slots ranges.Set
	for _, attempt := range attempts {
		if _, waits := j.collection.unwritten[attempt.Slot]; waits && j.ledger.peek(attempt.Slot).attempts == attempt.Number {
			slots.Add(ranges.One(attempt.Slot))
		}
	}
	if len(slots) == 0 {
		return
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_OutputWritten{OutputWritten: &pb.OutputWritten{Tasks: slots.Of(job), Problem: problem}}})
	var results []*pb.Result
	for slot := range slots.All() {
		results = append(results, &pb.Result{Job: job, Slot: slot, Next: j.stateOf(slot)})
	}
	c.followResults(results)
}

func (c *Core) applyOutputWritten(fact *pb.Fact, written *pb.OutputWritten) error {
	j, err := numbered(c.jobs, "job", written.Tasks.GetJob())
	if err != nil {
		return err
	}
	for slot := range ranges.From(written.Tasks).All() {
		next, waits := j.collection.unwritten[slot]
		if !waits {
			return fmt.Errorf("slot %d of job %d has no output to be written", slot, j.id)
		}
		delete(j.collection.unwritten, slot)
		r := j.ledger.at(slot)
		if written.Problem != "" && next == succeeded {
			next, r.outcome, r.detail = failed, uint8(pb.Outcome_OUTCOME_NOT_WRITTEN), j.ledger.note(written.Problem)
		}
		r.set(next)
		c.release(j.groupOf(slot), slot, running, next, fact.Time)
	}
	return nil
}

func isGiven(redirect *pb.Redirect) bool { return redirect != nil }

// claimFiles notes whose a --stdout or --stderr file is.
func (c *Core) claimFiles(j *job) {
	for _, path := range spec.FirstFiles(j.id, j.spec, isGiven) {
		c.fileOwners[path] = j
	}
}

// checkFiles refuses a new job that would replace the output of one that is still at work.
func (c *Core) checkFiles(next *pb.JobSpec) error {
	for _, path := range spec.FirstFiles(uint32(len(c.jobs)+1), next, isGiven) {
		if owner := c.fileOwners[path]; owner != nil && owner.tasks.unfinished() > 0 && c.runs(owner) {
			return fmt.Errorf("job %d has not finished, and writes %s too: name another file, or put {job} in its name", owner.id, path)
		}
	}
	return nil
}
