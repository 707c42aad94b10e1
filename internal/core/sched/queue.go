package sched

// A queue is a class during a pass: how far into its waiting tasks the pass has come.
type queue struct {
	*Class
	// position is that of the job whose turn it is, in Waiting.
	position int
	job      Job
	// Of that job's tasks, so many have been taken, and so many were found ready when counting up to countedTo.
	taken, ready, countedTo int
	reservation             Reservation
}

func newQueue(class *Class) queue {
	q := queue{Class: class, reservation: class.Reservation}
	q.moveTo(0)
	return q
}

func (q *queue) moveTo(position int) {
	q.position, q.job = position, Job{}
	q.taken, q.ready, q.countedTo = 0, 0, 0
	if position < len(q.Waiting) {
		q.job = q.Waiting[position].Job()
	}
}

func (q *queue) current() Waiting { return q.Waiting[q.position] }

// available returns how many, up to wanted, can be had of the job whose turn it is. It moves past jobs that have none.
func (p *pass) available(q *queue, wanted int) int {
	for ; q.position < len(q.Waiting); q.moveTo(q.position + 1) {
		// Counting a graph's tasks takes time, so it is done in steps that double.
		if q.ready == q.countedTo && q.countedTo < q.taken+wanted {
			q.countedTo = 2 * (q.taken + wanted)
			q.ready = min(q.current().Ready(q.countedTo), q.countedTo)
		}
		if count := min(wanted, q.ready-q.taken, q.job.Headroom-p.assigned[q.job.ID]); count > 0 {
			return count
		}
	}
	return 0
}

func (p *pass) hasWaiting(q *queue) bool { return p.available(q, 1) > 0 }

// take is for tasks that available has counted.
func (p *pass) take(q *queue, count int) Waiting {
	q.taken += count
	p.assigned[q.job.ID] += count
	return q.current()
}

// backlog counts the tasks that the pass has left waiting for room, up to enough.
func (p *pass) backlog(q *queue, enough int) int {
	if enough == 0 {
		return 0
	}
	total := p.available(q, enough)
	for i := q.position + 1; i < len(q.Waiting) && total < enough; i++ {
		job := q.Waiting[i].Job()
		limit := max(0, min(enough-total, job.Headroom-p.assigned[job.ID]))
		total += min(q.Waiting[i].Ready(limit), limit)
	}
	return total
}

// Backlog counts the class's tasks that are on no node and wait for nothing but room, up to enough.
func (c *Class) Backlog(enough int) int {
	q := newQueue(c)
	return (&pass{}).backlog(&q, enough)
}
