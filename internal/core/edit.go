package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// An edit of a job is a new job. A task that it takes over has a copy of the old record, without the start, so that the
// attempt counts once. Its output stays where it is in the log, under the old job and slot.

// inheritance is what ties a job to those that it is an edit of, and to its own edits.
type inheritance struct {
	replaces, replacedBy uint32
	// reused is in the order of its own slots. aliases has the same by job and old slot, with the attempts that those
	// have gone on from. Neither changes, so a Target may read them while the core moves on.
	reused, aliases []*pb.Reuse
	// heirs have taken over some of its tasks.
	heirs []*job
}

// replace puts an edit in a job's place.
func (c *Core) replace(old *job, request *pb.SubmitRequest, p *resumePlan) (answer, error) {
	switch {
	case old.onNodes() > 0 && c.settings.Temporary:
		return answer{}, errMayStillRun(old)
	case old.held > 0:
		return answer{}, fmt.Errorf("job %d (%s) has tasks on nodes, so it cannot be changed now: "+
			"wait for it or cancel it, and then resume it", old.id, old.spec.Name)
	}
	if err := old.checkDependencies(c.jobsNumbered(p.next.After)); err != nil {
		return answer{}, err
	}
	if err := c.checkFiles(request.Spec, old); err != nil {
		return answer{}, err
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_JobReplaced{JobReplaced: &pb.JobReplaced{Job: old.id, By: p.next.Job}}})
	c.cancel(old, old.allSlots(), because(asUnneeded, fmt.Sprintf("job %d has taken its place", p.next.Job)), "")
	p.next.Replaces = old.id
	p.next.Reused = p.reuses()
	return c.addJob(request, p.next), nil
}

func (p *resumePlan) reuses() (all []*pb.Reuse) {
	taken := slices.Clone(p.kept)
	taken.AddAll(p.spent)
	taken.AddAll(p.continuing)
	for slot := range taken.All() {
		source, continues := p.sourceOf(slot), p.continuing.Contains(slot)
		if len(all) > 0 {
			last := all[len(all)-1]
			isNext := last.From+last.Count == source.slot && last.To+last.Count == slot
			if isNext && last.Job == source.job && last.Continues == continues {
				last.Count++
				continue
			}
		}
		all = append(all, &pb.Reuse{Job: source.job, From: source.slot, To: slot, Count: 1, Continues: continues})
	}
	return all
}

func (c *Core) applyJobReplaced(replaced *pb.JobReplaced) error {
	j, err := numbered(c.jobs, "job", replaced.Job)
	if err == nil {
		j.replacedBy = replaced.By
	}
	return err
}

// inherit gives a job that has just been added the tasks that it takes over.
func (c *Core) inherit(j *job, submitted *pb.JobSubmitted, when int64) error {
	j.replaces = submitted.Replaces
	j.reused = submitted.Reused
	j.aliases = slices.Clone(j.reused)
	for _, reuse := range j.reused {
		source, err := numbered(c.jobs, "job", reuse.Job)
		if err != nil || source.isForgotten {
			return fmt.Errorf("job %d cannot take over tasks of job %d", j.id, reuse.Job)
		}
		if !slices.Contains(source.heirs, j) {
			source.heirs = append(source.heirs, j)
		}
		if source.outputStart != 0 {
			j.outputStart = min(cmp.Or(j.outputStart, source.outputStart), source.outputStart)
			j.outputEnd = max(j.outputEnd, source.outputEnd)
		}
		for i := range reuse.Count {
			j.copyAttempts(source, reuse.From+i, reuse.To+i, reuse.Continues)
			if !reuse.Continues {
				c.endAsBefore(j.groupOf(reuse.To+i), reuse.To+i, when)
			}
		}
	}
	slices.SortFunc(j.aliases, func(a, b *pb.Reuse) int { return taskKey{a.Job, a.From}.compare(taskKey{b.Job, b.From}) })
	for i := 0; i < len(j.groups) && len(j.reused) > 0; i++ {
		c.recount(j.groups[i])
	}
	return nil
}

func (r record) asReused() record {
	r.started = 0
	r.demand, r.alternative = 0, 0
	r.marks = reused
	return r
}

func (j *job) copyAttempts(source *job, from, to uint32, continues bool) {
	last := source.ledger.peek(from)
	var earlier []record
	if source.continuedFrom(from) != 0 {
		earlier = slices.Clone(source.ledger.earlier[from])
		j.addAliasesOf(source, from, to)
	}
	r := j.ledger.at(to)
	*r = last.asReused()
	r.detail = j.ledger.noteDetail(source.ledger.detail(last))
	if gang := source.ledger.gangOf(from, last); gang != nil {
		j.ledger.noteGang(to, gang)
	}
	if continues {
		if last.hasResult() {
			earlier = append(earlier, last)
		}
		*r = record{attempts: last.attempts}
	}
	for _, attempt := range earlier {
		copied := attempt.asReused()
		copied.detail = j.ledger.noteDetail(source.ledger.detail(attempt))
		j.ledger.addEarlier(to, copied)
	}
	if last.output != 0 {
		j.writers.add(to)
	}
}

// addAliasesOf is for a task whose output began in a still earlier job.
func (j *job) addAliasesOf(source *job, from, to uint32) {
	for _, alias := range source.aliases {
		if alias.To <= from && from < alias.To+alias.Count {
			j.aliases = append(j.aliases, &pb.Reuse{Job: alias.Job, From: alias.From + from - alias.To, To: to, Count: 1})
		}
	}
}

// endAsBefore ends a waiting task as its copied record says. A file that it shares is written anew, with its output.
func (c *Core) endAsBefore(g *group, slot uint32, when int64) {
	j := g.job
	r := j.ledger.at(slot)
	state := r.phase.state()
	g.removeUnplaced(ranges.One(slot))
	if state == cancelled {
		g.setCancellation(ranges.Set{ranges.One(slot)}, byUser, "cancelled before the job was edited, and at-most-once")
	}
	if g.collects && !g.collectsLive {
		r.phase = phaseWriting
		c.hold(g)
		g.first().queue.OnNodes++
		c.move(g, 1, waiting, running, when)
		c.awaitWriting(j, &pb.Result{Slot: slot, Next: state})
		return
	}
	c.itemEnded(g, slot, state)
	c.ends.addTask(j, slot)
	c.move(g, 1, waiting, state, when)
}

// takenFrom returns the task that one was taken over from, if it was.
func (j *job) takenFrom(slot uint32) (_ taskKey, wasTaken bool) {
	i, _ := slices.BinarySearchFunc(j.reused, slot, func(r *pb.Reuse, slot uint32) int {
		return cmp.Compare(r.To+r.Count-1, slot)
	})
	if i == len(j.reused) || j.reused[i].To > slot {
		return taskKey{}, false
	}
	return taskKey{j.reused[i].Job, j.reused[i].From + slot - j.reused[i].To}, true
}

// sourceOf says in which job and slot a task's current attempt has run.
func (j *job) sourceOf(slot uint32) taskKey {
	if !j.ledger.peek(slot).isReused() {
		return taskKey{j.id, slot}
	}
	source, _ := j.takenFrom(slot)
	return source
}

// bySource returns the job's tasks by the job in which they have run, or are to run.
func (j *job) bySource() map[uint32]ranges.Set {
	sets := map[uint32]ranges.Set{}
	for slot := uint32(0); !j.isForgotten && slot < j.layout.Size(); slot++ {
		id := j.sourceOf(slot).job
		set := sets[id]
		set.Add(ranges.One(slot))
		sets[id] = set
	}
	return sets
}

// slotFor is the reverse of takenFrom.
func (j *job) slotFor(source taskKey) (slot uint32, wasTaken bool) { return slotFor(j.aliases, source) }

func slotFor(aliases []*pb.Reuse, source taskKey) (slot uint32, wasTaken bool) {
	i, _ := slices.BinarySearchFunc(aliases, source, func(r *pb.Reuse, source taskKey) int {
		return taskKey{r.Job, r.From + r.Count - 1}.compare(source)
	})
	if i == len(aliases) || aliases[i].Job != source.job || aliases[i].From > source.slot {
		return 0, false
	}
	return aliases[i].To + source.slot - aliases[i].From, true
}

// original returns an attempt as the job that ran it has it.
func (c *Core) original(j *job, slot uint32, r record) (*job, uint32, record) {
	for r.isReused() {
		source, _ := j.takenFrom(slot)
		j, slot = c.jobs[source.job-1], source.slot
		r = j.ledger.attempt(slot, r.attempts)
	}
	return j, slot, r
}

// leftBehindIn says where a task has had attempts of which it has no copy. Those are numbered below first.
func (j *job) leftBehindIn(slot uint32) (source taskKey, first uint32, hasLeftSome bool) {
	source, wasTaken := j.takenFrom(slot)
	first = j.ledger.peek(slot).attempts
	if earlier := j.ledger.earlier[slot]; len(earlier) > 0 {
		first = earlier[0].attempts
	}
	return source, first, wasTaken && first > 1
}

func (c *Core) attemptsLeftBehind(j *job, slot uint32) []*pb.Attempt {
	source, first, hasLeftSome := j.leftBehindIn(slot)
	if !hasLeftSome {
		return nil
	}
	attempts := c.task(c.jobs[source.job-1], source.slot).Attempts
	return slices.DeleteFunc(attempts, func(attempt *pb.Attempt) bool { return attempt.Number >= first })
}
