package sched

import (
	"cmp"
	"math"
	"slices"
)

// queuesInOrder sorts the classes by priority, and then by their oldest job. A gang whose job has none on its nodes
// goes before other tasks, or it would wait out every older array. It does not pass older gangs.
func (p *pass) queuesInOrder() []*queue {
	all := make([]queue, len(p.Classes))
	queues := make([]*queue, len(p.Classes))
	var newestUrgent uint32
	for i, class := range p.Classes {
		q := &all[i]
		*q = newQueue(class)
		queues[i], p.queues[class] = q, q
		if q.Gang != nil && (!q.job.HasGangOnNodes || q.Cluster != nil) {
			newestUrgent = max(newestUrgent, q.job.ID)
		}
	}
	rank := func(q *queue) int64 {
		if q.Gang != nil && len(q.Waiting) > 0 && q.job.ID <= newestUrgent {
			return math.MinInt64 + int64(q.job.ID)
		}
		return int64(q.job.ID)
	}
	slices.SortStableFunc(queues, func(a, b *queue) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(rank(a), rank(b)))
	})
	return queues
}

func splitAtPriority(queues []*queue) (highest, rest []*queue) {
	lower := slices.IndexFunc(queues, func(q *queue) bool { return q.Priority < queues[0].Priority })
	if lower < 0 {
		return queues, nil
	}
	return queues[:lower], queues[lower:]
}
