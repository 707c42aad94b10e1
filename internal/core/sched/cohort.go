package sched

import "time"

// A script that submits many jobs at once means little by their order, and that order packs badly: the small ones are
// used up as backfill while large ones still wait. So once their waits are about equal they share a turn, and the
// larger go first. A cohort soon closes, so only so many jobs can ever pass another.

const (
	cohortSpan = time.Minute
	cohortWait = 10 * cohortSpan
)

// A cohort is the jobs that have begun to wait within a cohortSpan.
type cohort struct {
	opened int64
	turn   uint64
}

// openCohort returns the turn of the one that takes jobs now.
func (p *pass) openCohort() uint64 {
	if p.cohort.turn == 0 || p.since(p.cohort.opened) >= cohortSpan {
		p.cohort = cohort{p.Now, p.nextSerial()}
	}
	return p.cohort.turn
}

// joinCohort leaves out a job of unlike tasks, which has an order of its own.
func (p *pass) joinCohort(j *Job) {
	mayJoin := j.cohortTurn != 0 && len(j.queues) == 1
	if mayJoin && !j.isInCohort() && p.since(j.turnAt) >= cohortWait {
		j.nextTurn = j.cohortTurn
		j.changes++
	}
}

func (j *Job) isInCohort() bool { return j.turn == j.cohortTurn }
