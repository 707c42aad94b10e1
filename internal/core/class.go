package core

import (
	"time"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A class is all tasks that are alike to placement.
type class struct {
	sched.Class
	key classKey
	// cluster is set for the head or the workers of one that has been submitted.
	cluster *cluster
	// unfinishedGroups counts those that use it.
	unfinishedGroups int
	// ready is the sum over its queues, and queued counts the tasks that are on nodes and have not started.
	ready, queued int
	isActive      bool
}

// A classKey is the encoding of what placementOf returns.
type classKey string

// placementOf keeps only what placement goes by. Templates that agree in it share a class.
func placementOf(template *pb.Template) *pb.Template {
	placement := &pb.Template{
		Needs:        template.Needs,
		Alternatives: template.Alternatives,
		Pool:         template.Pool,
		Require:      template.Require,
		MinTime:      template.MinTime,
		Warning:      &pb.Warning{Lead: template.Warning.GetLead()},
		Priority:     template.Priority,
		AtMostOnce:   template.AtMostOnce,
	}
	if template.TimeLimit > 0 {
		placement.TimeLimit, placement.Grace = template.TimeLimit, template.Grace
	}
	if template.Gang != nil {
		placement.Gang = &pb.Gang{Nodes: template.Gang.Nodes}
		for _, role := range template.Gang.Roles {
			member := &pb.Template{Needs: role.Template.GetNeeds()}
			placement.Gang.Roles = append(placement.Gang.Roles, &pb.Role{Size: role.Size, Template: member})
		}
	}
	return placement
}

func keyOf(template *pb.Template) classKey { return classKey(encode(placementOf(template))) }

// newClass reads only what is in the key.
func newClass(template *pb.Template) *class {
	placement := placementOf(template)
	made := &class{Class: sched.Class{
		Need:        resource.From(placement.Needs),
		Pool:        placement.Pool,
		Requirement: sched.NewRequirement(placement.Require),
		MinTime:     time.Duration(placement.MinTime),
		Lead:        time.Duration(placement.Warning.Lead),
		Limit:       time.Duration(placement.TimeLimit + placement.Grace),
		Priority:    placement.Priority,
		AtMostOnce:  placement.AtMostOnce,
	}}
	if placement.Gang != nil {
		made.Gang = gang.ShapeOf(placement.Gang)
	}
	last := &made.Class
	for _, needs := range placement.Alternatives {
		last.Or = &sched.Class{Need: resource.From(needs), Main: &made.Class, Limit: made.Limit, Priority: made.Priority}
		last = last.Or
	}
	return made
}

// alternative is numbered as in pb.TasksAssigned. It returns nil if there is none.
func (c *class) alternative(number uint8) *sched.Class {
	as := &c.Class
	for ; number > 0 && as != nil; number-- {
		as = as.Or
	}
	return as
}

// numberOf is the reverse of alternative.
func (c *class) numberOf(as *sched.Class) (number uint32) {
	for other := &c.Class; other != as; other = other.Or {
		number++
	}
	return number
}

// classFor is for a group that has unfinished tasks, and calls releaseClass when it no longer has.
func (c *Core) classFor(template *pb.Template) *class {
	key := keyOf(template)
	shared := c.classes[key]
	if shared == nil {
		shared = newClass(template)
		shared.key = key
		c.classes[key] = shared
	}
	shared.unfinishedGroups++
	return shared
}

// releaseClass keeps the map as small as the work at hand. Finished groups keep their class, for a retry.
func (c *Core) releaseClass(released *class) {
	released.unfinishedGroups--
	if released.unfinishedGroups > 0 {
		return
	}
	released.Requirement.ForgetAnswers()
	if c.classes[released.key] == released {
		delete(c.classes, released.key)
	}
}

func (c *Core) admits(n *node, class *class) bool { return n.snapshot.Admits(&class.Class, c.now) }
func (c *Core) suits(n *node, class *class) bool  { return n.snapshot.Suits(&class.Class, c.now) }

func (c *Core) meetsRequirement(n *node, class *class) bool {
	return class.Requirement.IsMetBy(&n.snapshot, c.now)
}
