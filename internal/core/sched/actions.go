package sched

// An Action is an Assign, an AssignGang, a Recall or a Reserve. Actions are to be carried out in their order.
type Action interface{ isAction() }

// Assign gives a node the next so many tasks.
type Assign struct {
	Tasks Waiting
	Node  *Node
	Count int
	// InDoubt leaves out those that have failed there.
	InDoubt bool
}

// AssignGang gives the next gang all its places.
type AssignGang struct {
	Tasks  Waiting
	Places []Place
}

// Recall asks a node to give back so many of its queued tasks, and sets the class's RecalledAt.
type Recall struct {
	Class *Class
	Node  *Node
	Count int
}

// Reserve replaces a class's Reservation.
type Reserve struct {
	Class       *Class
	Reservation Reservation
}

func (Assign) isAction()     {}
func (AssignGang) isAction() {}
func (Recall) isAction()     {}
func (Reserve) isAction()    {}
