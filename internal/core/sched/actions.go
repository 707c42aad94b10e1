package sched

// An Action is an Assign, an AssignGang or a Recall. Actions are to be carried out in their order.
type Action interface{ isAction() }

// Assign gives a node a queue's next so many tasks.
type Assign struct {
	Queue *Queue
	// As is the queue's class, or the alternative that the tasks get.
	As    *Class
	Node  *Node
	Count int
	// IsBooked is set if they count toward their job's share before they start.
	IsBooked bool
	// InDoubt leaves out those that have failed there.
	InDoubt bool
}

// AssignGang gives a queue's next gang all its places.
type AssignGang struct {
	Queue  *Queue
	Places []Place
}

// Recall asks a node to give back so many of its queued tasks.
type Recall struct {
	Class *Class
	Node  *Node
	Count int
}

func (Assign) isAction()     {}
func (AssignGang) isAction() {}
func (Recall) isAction()     {}
