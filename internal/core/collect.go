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

// A task whose output goes to a collected file ends in two steps: its node reports its result, and then the server says
// that the file has its output. So nothing that waits for the task finds the file short.

// collection is how a job's collected files stand.
type collection struct {
	// unwritten has the state that each task in phaseWriting will end in.
	unwritten map[uint32]pb.TaskState
	// grown has the running tasks that have new output for a live file.
	grown ranges.Set
	// round rises when tasks run again, whose old output must leave the files.
	round int
	found map[string]int64
}

func (j *job) onNodes() int { return j.held - len(j.collection.unwritten) }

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

// Collect hands over what is new for collected files. knows says whether the caller has a job's earlier tasks.
func (c *Core) Collect(knows func(job uint32, round int) bool) (all []collect.Update) {
	for _, j := range slices.SortedFunc(maps.Keys(c.toCollect), func(a, b *job) int { return cmp.Compare(a.id, b.id) }) {
		update := j.takeUpdate()
		if !update.Finished && !knows(j.id, update.Round) {
			update.Earlier = j.written()
		}
		all = append(all, update)
	}
	clear(c.toCollect)
	return all
}

func (j *job) takeUpdate() collect.Update {
	update := collect.Update{
		Job:      j.id,
		Spec:     j.spec,
		Round:    j.collection.round,
		Found:    maps.Clone(j.collection.found),
		Finished: j.tasks.areFinished(),
	}
	for _, slot := range slices.Sorted(maps.Keys(j.collection.unwritten)) {
		update.Ended = append(update.Ended, j.collected(slot))
	}
	for slot := range j.collection.grown.All() {
		if j.ledger.peek(slot).phase == phaseRunning {
			update.Running = append(update.Running, j.collected(slot))
		}
	}
	j.collection.grown = nil
	return update
}

func (j *job) collected(slot uint32) collect.Attempt {
	r := j.ledger.peek(slot)
	first := cmp.Or(j.continuedFrom(slot), r.attempts)
	attempt := collect.Attempt{Slot: slot, Number: r.attempts, First: first, Output: r.output}
	if kept := j.ledger.gangOf(slot, r); kept != nil {
		attempt.Parts = kept.parts
	}
	return attempt
}

// written lists the tasks that have ended with some output.
func (j *job) written() (attempts []collect.Attempt) {
	for slot, r := range j.ledger.current {
		if r.phase.isFinal() && r.output != 0 && j.groupOf(slot).collects {
			attempts = append(attempts, j.collected(slot))
		}
	}
	return attempts
}

// FileFound records the length of a file that a job is about to add to.
func (c *Core) FileFound(job uint32, path string, length int64) {
	found := &pb.FileFound{Job: job, Path: []byte(path), Length: length}
	c.emit(&pb.Fact{Kind: &pb.Fact_FileFound{FileFound: found}})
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
		if r := j.ledger.peek(attempt.Slot); r.phase == phaseWriting && r.attempts == attempt.Number {
			slots.Add(ranges.One(attempt.Slot))
		}
	}
	if len(slots) == 0 {
		return
	}
	written := &pb.OutputWritten{Tasks: slots.Of(job), Problem: problem}
	c.emit(&pb.Fact{Kind: &pb.Fact_OutputWritten{OutputWritten: written}})
	var results []*pb.Result
	for slot := range slots.All() {
		results = append(results, &pb.Result{Job: job, Slot: slot, Next: j.stateOf(slot)})
	}
	c.handleResults(results)
}

func (c *Core) applyOutputWritten(fact *pb.Fact, written *pb.OutputWritten) error {
	j, err := numbered(c.jobs, "job", written.Tasks.GetJob())
	if err != nil {
		return err
	}
	for slot := range ranges.From(written.Tasks).All() {
		next, isWriting := j.collection.unwritten[slot]
		if !isWriting {
			return fmt.Errorf("slot %d of job %d has no output to be written", slot, j.id)
		}
		delete(j.collection.unwritten, slot)
		if written.Problem != "" && next == succeeded {
			next = failed
			r := j.ledger.at(slot)
			r.outcome = uint8(pb.Outcome_OUTCOME_NOT_WRITTEN)
			r.detail = j.ledger.noteDetail(written.Problem)
		}
		c.finishAttempt(j.groupOf(slot), slot, next, fact.Time)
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

// checkFiles refuses a new job that would replace the output of one that is still at work, other than the
// job that it replaces.
func (c *Core) checkFiles(next *pb.JobSpec, replaced *job) error {
	for _, path := range spec.FirstFiles(uint32(len(c.jobs)+1), next, isGiven) {
		if owner := c.fileOwners[path]; owner != nil && owner != replaced && !owner.tasks.areFinished() && c.runs(owner) {
			return fmt.Errorf("job %d has not finished, and writes %s too: name another file, or put {job} in its name",
				owner.id, path)
		}
	}
	return nil
}
