package classad

import "sync"

const (
	// budgetBytes bounds the strings and lists that one evaluation hands to functions and builds.
	budgetBytes = 8 << 20
	itemBytes   = 64
)

type scope struct {
	ad       Ad
	now      int64
	isTarget bool
}

type evaluation struct {
	scope
	expr *Expr
	// budget is negative once the evaluation is abandoned.
	budget int
	// arguments is a stack shared by the calls in progress.
	arguments []Value
}

var evaluations = sync.Pool{New: func() any { return new(evaluation) }}

func (e *Expr) evaluate(n *node, s scope) Value {
	ev := evaluations.Get().(*evaluation)
	ev.scope = s
	ev.expr = e
	ev.budget = budgetBytes
	result := ev.eval(n)
	// Not even isError or =!= may turn a limit into a match.
	if ev.budget < 0 {
		result = errorValue
	}
	ev.scope = scope{}
	ev.expr = nil
	evaluations.Put(ev)
	return result
}

// spend takes from the budget. If there is too little, it abandons the evaluation and reports false.
func (ev *evaluation) spend(bytes int) bool {
	if bytes > ev.budget {
		ev.abandon()
		return false
	}
	ev.budget -= bytes
	return true
}

func (ev *evaluation) abandon() { ev.budget = -1 }

func weight(v Value) int {
	bytes := len(v.text)
	for _, item := range v.items() {
		bytes += itemBytes + weight(item)
	}
	return bytes
}

func (ev *evaluation) eval(n *node) Value {
	switch n.form {
	case referenceForm:
		return ev.lookUp(n)
	case unaryForm:
		return n.operators[0].applyUnary(ev.eval(n.operands[0]))
	case chainForm:
		return ev.chain(n)
	case conditionalForm:
		return ev.choose(n.operands)
	case listForm:
		return ev.list(n.operands)
	case callForm:
		return ev.call(n)
	}
	return n.value
}

func (ev *evaluation) lookUp(n *node) Value {
	if n.ofTarget && !ev.isTarget {
		return undefined
	}
	if found := ev.ad.find(n.name); found != nil {
		return found.value
	}
	if n.isClock() {
		return Int(ev.now)
	}
	return undefined
}

func (n *node) isClock() bool { return equalFold(n.name, "CurrentTime") }

func (ev *evaluation) chain(n *node) Value {
	result := ev.eval(n.operands[0])
	for i, op := range n.operators {
		right := n.operands[i+1]
		switch op {
		case and, or:
			result = ev.logic(op == or, result, right)
		case elvis:
			if result.kind() == undefinedKind {
				result = ev.eval(right)
			}
		default:
			result = op.apply(result, ev.eval(right))
		}
	}
	return result
}

// logic is || if true decides it, and && if false does.
func (ev *evaluation) logic(decisive bool, left Value, rightSide *node) Value {
	left = truth(left)
	if left.kind() == errorKind || identical(left, Bool(decisive)) {
		return left
	}
	right := truth(ev.eval(rightSide))
	if identical(right, Bool(!decisive)) {
		return left
	}
	return right
}

// truth gives a boolean, undefined or error.
func truth(v Value) Value {
	switch {
	case v.kind() == boolKind || v.kind() == undefinedKind:
		return v
	case v.isNumber():
		return Bool(v.isTrue())
	}
	return errorValue
}

func (ev *evaluation) choose(operands []*node) Value {
	condition := truth(ev.eval(operands[0]))
	switch {
	case condition.kind() != boolKind:
		return condition
	case condition.isTrue():
		return ev.eval(operands[1])
	}
	return ev.eval(operands[2])
}

func (ev *evaluation) list(operands []*node) Value {
	items := make([]Value, len(operands))
	for i, operand := range operands {
		items[i] = ev.eval(operand)
		if !ev.spend(weight(items[i])) {
			return errorValue
		}
	}
	return List(items...)
}

func (ev *evaluation) call(n *node) Value {
	switch {
	case n.function == nil:
		return errorValue
	case n.function.isConditional:
		return ev.choose(n.operands)
	}
	base := len(ev.arguments)
	for _, operand := range n.operands {
		argument := ev.eval(operand)
		if !ev.spend(weight(argument)) {
			break
		}
		ev.arguments = append(ev.arguments, argument)
	}
	result := errorValue
	if ev.budget >= 0 {
		result = n.function.run(call{ev, n, ev.arguments[base:]})
	}
	clear(ev.arguments[base:])
	ev.arguments = ev.arguments[:base]
	return result
}
