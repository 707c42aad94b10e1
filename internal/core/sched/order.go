package sched

import (
	"container/heap"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// A rank is a queue's place in the line. Its fields count in their order.
type rank struct {
	priority int32
	// share is its job's dominant share: the largest fraction that it has of any one resource. The least goes first.
	share float64
	// turn says when its job last got a task, or began to wait. Only the jobs of a cohort have the same.
	turn uint64
	// cohortSize is the size, in a cohort, where that counts before the path.
	cohortSize float64
	// Within a job the longest path goes first, and then the largest task, which leaves small ones to fill the gaps.
	path time.Duration
	size float64
	// serial makes each rank differ from all others.
	serial uint64
}

func (a *rank) isBefore(b *rank) bool {
	switch {
	case a.priority != b.priority:
		return a.priority > b.priority
	case a.share != b.share:
		return a.share < b.share
	case a.turn != b.turn:
		return a.turn < b.turn
	case a.cohortSize != b.cohortSize:
		return a.cohortSize > b.cohortSize
	case a.path != b.path:
		return a.path > b.path
	case a.size != b.size:
		return a.size > b.size
	}
	return a.serial < b.serial
}

func (a *rank) compare(b *rank) int {
	if a.isBefore(b) {
		return -1
	}
	return +1
}

// standing is a queue's place among those of its class and of its job.
type standing struct {
	rank rank
	// position is its index in its class's heap, plus 1. It is 0 for a queue that does not wait.
	position int
	isListed bool
	// isOverdue ranks it as if its job had nothing, for one turn.
	isOverdue bool
}

// jobStanding is what the ranks of all a job's queues go by.
type jobStanding struct {
	// queues are those that have ready tasks, and some that no longer have.
	queues   []*Queue
	isListed bool
	share    float64
	turn     uint64
	isOpen   bool
	// nextTurn, and so many other changes, are not in the ranks yet.
	nextTurn uint64
	changes  int
	// turnAt is when its turn was.
	turnAt int64
	// cohortTurn is the turn that it may come to share with others, or 0 once it has got a task.
	cohortTurn uint64
}

func (q *Queue) available() int { return min(q.Ready-q.taken, q.Job.Headroom-q.Job.taken) }

func (q *Queue) hasNoneOnNodes() bool { return q.OnNodes+q.taken == 0 }

// First returns the queue whose turn it is, or nil.
func (c *Class) First() *Queue {
	if len(c.queues) == 0 {
		return nil
	}
	return c.queues[0]
}

// Backlog counts the class's tasks that are on no node and wait for nothing but room, up to enough.
func (c *Class) Backlog(enough int) int { return c.sum(enough, (*Queue).available) }

func (c *Class) sum(enough int, count func(*Queue) int) (total int) {
	for i := 0; i < len(c.queues) && total < enough; i++ {
		total += max(0, count(c.queues[i]))
	}
	return min(total, enough)
}

func (s *Scheduler) nextSerial() uint64 {
	s.serial++
	return s.serial
}

// update puts a queue that has changed, and the others of its job, where they now belong.
func (p *pass) update(q *Queue) {
	j := q.Job
	if q.Ready > q.taken && !q.isListed {
		p.list(q)
	}
	j.changes++
	// A job of many classes is ranked anew less often, so that a change costs the same however many it has.
	const queuesPerChange = 8
	isOpen := j.Headroom > j.taken
	if isOpen != j.isOpen || j.changes >= len(j.queues)/queuesPerChange {
		p.rankJob(j)
	} else {
		p.rankQueue(q)
	}
}

func (p *pass) list(q *Queue) {
	j := q.Job
	if len(j.queues) == 0 {
		p.waitingJobs++
		j.cohortTurn = p.openCohort()
		j.nextTurn, j.turnAt = p.nextSerial(), p.Now
	}
	if !j.isListed {
		j.isListed = true
		p.jobs = append(p.jobs, j)
	}
	q.isListed = true
	q.rank.serial = p.nextSerial()
	j.queues = append(j.queues, q)
}

func (p *pass) rankJob(j *Job) {
	if len(j.queues) == 0 {
		return
	}
	j.share = p.shareOfJob(j)
	j.turn = j.nextTurn
	j.isOpen = j.Headroom > j.taken
	j.changes = 0
	for _, q := range j.queues {
		p.rankQueue(q)
		q.isListed = q.Ready > q.taken
	}
	j.queues = slices.DeleteFunc(j.queues, func(q *Queue) bool { return !q.isListed })
	if len(j.queues) == 0 {
		p.waitingJobs--
	}
}

// rankAll catches up with the changes that update has put off, and with those of the nodes' total. It returns the jobs
// that both wait and have a share. There may be 100,000 others, so it looks at each only once.
func (p *pass) rankAll() (withShare []*Job) {
	hasNewTotal := !p.rankedTotal.Equal(p.Total)
	p.rankedTotal = p.Total
	listed := p.jobs[:0]
	for _, j := range p.jobs {
		p.joinCohort(j)
		if j.changes > 0 || hasNewTotal {
			p.rankJob(j)
		}
		j.isListed = len(j.queues) > 0
		if !j.isListed {
			continue
		}
		listed = append(listed, j)
		if j.share != 0 {
			withShare = append(withShare, j)
		}
	}
	p.jobs = listed
	return withShare
}

// promoteOverdue keeps a stream of new jobs, which all have nothing, from passing for ever a job that runs one kind of
// task and waits with another.
func (p *pass) promoteOverdue(withShare []*Job) {
	var newest map[int32]uint64
	for _, j := range withShare {
		first := slices.MinFunc(j.queues, func(a, b *Queue) int { return a.rank.compare(&b.rank) })
		if !first.hasNoneOnNodes() || first.isOverdue {
			continue
		}
		if newest == nil {
			newest = p.newestTurns()
		}
		if j.turn < newest[first.Class.Priority] {
			first.isOverdue = true
			p.rankQueue(first)
		}
	}
}

// newestTurns has, by priority, the latest of the jobs that have nothing.
func (p *pass) newestTurns() map[int32]uint64 {
	newest := map[int32]uint64{}
	for _, j := range p.jobs {
		if priority := j.queues[0].Class.Priority; j.share == 0 {
			newest[priority] = max(newest[priority], j.turn)
		}
	}
	return newest
}

func (p *pass) rankQueue(q *Queue) {
	c := q.Class
	q.rank = rank{c.Priority, q.Job.share, q.Job.turn, 0, q.Next.Path, p.sizeOf(c), q.rank.serial}
	if q.Job.isInCohort() {
		q.rank.cohortSize = q.rank.size
	}
	if q.isOverdue {
		q.rank.share = 0
	}
	if c.Cluster != nil {
		// People wait at a cluster's prompt, and its size is what they have asked for.
		q.rank.share = -1
	}
	switch waits := q.available() > 0; {
	case waits && q.position == 0:
		heap.Push(&c.queues, q)
	case waits:
		heap.Fix(&c.queues, q.position-1)
	case q.position != 0:
		heap.Remove(&c.queues, q.position-1)
	}
	p.rankClass(c)
	p.trimHolds(c)
}

func (p *pass) rankClass(c *Class) {
	wasInLine, waits := c.isInLine, len(c.queues) > 0
	if wasInLine && waits && c.rank == c.First().rank {
		return
	}
	if wasInLine {
		p.line.remove(c)
	}
	if !waits {
		return
	}
	isNew := c.weight == 0
	p.line.add(c, c.First().rank)
	p.hasNewWork = p.hasNewWork || !wasInLine
	if isNew && (c.Gang != nil || c.Priority > p.line.lowestPriority()) {
		p.mayHoldFullNodes = true
	}
}

func (p *pass) shareOfJob(j *Job) float64 { return j.Booked.Plus(1, j.given).ShareOf(p.Total) }

// sizeOf is the share that one of the class's tasks takes.
func (p *pass) sizeOf(c *Class) float64 { return c.WholeNeed().ShareOf(p.Total) }

// withinShare is how many more of a queue's tasks its job can have before it has more than an equal part. Some jobs
// cannot use theirs, so it may also come level with a rival that has so large a share.
func (p *pass) withinShare(q *Queue, rival float64) int {
	const roundingSlack = 1e-9
	own := p.shareOfJob(q.Job)
	left := max(1/float64(max(1, p.waitingJobs))-own, (rival-own)/2)
	return int(min(max(0, left/max(p.sizeOf(q.Class), roundingSlack)+roundingSlack), resource.Unlimited))
}

// rivalShare is the largest among the jobs that wait for more of what runs on a node.
func (r *room) rivalShare() (share float64) {
	for _, l := range r.loads {
		queues := l.Class.main().queues
		for _, q := range queues[:min(len(queues), mostJobsAsked)] {
			share = max(share, q.Job.share)
		}
	}
	return share
}

// helping is how many tasks a queue gets in one turn. To give them one by one would spread each job over all nodes.
func (p *pass) helping(q *Queue) int {
	const steps = 16
	if p.waitingJobs <= 1 {
		return resource.Unlimited
	}
	return max(1, p.withinShare(q, 0), (q.OnNodes+q.taken)/steps)
}

// take is for tasks that are available.
func (p *pass) take(q *Queue, count int, booked resource.Amount) {
	if q.taken == 0 {
		p.served = append(p.served, q)
	}
	q.taken += count
	q.isOverdue = false
	j := q.Job
	j.taken += count
	j.given = j.given.Plus(1, booked)
	j.nextTurn, j.turnAt, j.cohortTurn = p.nextSerial(), p.Now, 0
	p.update(q)
}

// A queueHeap has the queue that ranks first on top.
type queueHeap []*Queue

func (h *queueHeap) Len() int           { return len(*h) }
func (h *queueHeap) Less(i, j int) bool { return (*h)[i].rank.isBefore(&(*h)[j].rank) }

func (h *queueHeap) Swap(i, j int) {
	(*h)[i], (*h)[j] = (*h)[j], (*h)[i]
	(*h)[i].position, (*h)[j].position = i+1, j+1
}

func (h *queueHeap) Push(item any) {
	q := item.(*Queue)
	*h = append(*h, q)
	q.position = len(*h)
}

func (h *queueHeap) Pop() any {
	last := len(*h) - 1
	q := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	q.position = 0
	return q
}
