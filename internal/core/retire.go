package core

import (
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/model/spec"
)

// A node retires before its pilot ends: tasks are warned, and no task starts that would be warned at once.

func (n *node) life() time.Duration {
	if n.ends == 0 {
		return math.MaxInt64
	}
	return time.Duration(n.ends - n.joined)
}

// leastTime is how long a node with so long a life must have left for the class's tasks.
func (class *class) leastTime(life time.Duration) time.Duration {
	switch {
	case class.lead > 0:
		return max(class.minTime, class.lead)
	case class.minTime > 0:
		// They are not warned before they have had that.
		return class.minTime
	}
	return spec.DefaultLead(life)
}
