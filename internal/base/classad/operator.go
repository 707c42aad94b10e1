package classad

import (
	"cmp"
	"math"
)

type operator uint8

// The order matters to compares and calculates.
const (
	or operator = iota
	and
	elvis
	subscript
	is
	isnt
	equal
	notEqual
	less
	lessOrEqual
	greater
	greaterOrEqual
	plus
	minus
	times
	divide
	modulo
	bitOr
	bitXor
	bitAnd
	shiftLeft
	shiftRight
	shiftRightUnsigned
	not
	bitNot
)

var operatorSymbols = [...]string{
	or: "||", and: "&&", elvis: "?:", subscript: "[", is: "=?=", isnt: "=!=", equal: "==", notEqual: "!=",
	less: "<", lessOrEqual: "<=", greater: ">", greaterOrEqual: ">=",
	plus: "+", minus: "-", times: "*", divide: "/", modulo: "%",
	bitOr: "|", bitXor: "^", bitAnd: "&", shiftLeft: "<<", shiftRight: ">>", shiftRightUnsigned: ">>>",
	not: "!", bitNot: "~",
}

func (op operator) String() string   { return operatorSymbols[op] }
func (op operator) compares() bool   { return is <= op && op <= greaterOrEqual }
func (op operator) calculates() bool { return plus <= op && op <= modulo }

func (op operator) applyUnary(v Value) Value {
	switch {
	case v.kind() == undefinedKind:
		return v
	case op == not && v.isNumber():
		return Bool(v.isFalse())
	case op == bitNot && v.kind() == intKind:
		return Int(^v.bits)
	case op == minus && v.kind() == intKind:
		return Int(-v.bits)
	case op == minus && v.kind() == realKind:
		return Real(-v.float())
	case op == plus && v.kind() == intKind, op == plus && v.kind() == realKind:
		return v
	}
	return errorValue
}

// apply is for the binary operators that always need both sides.
func (op operator) apply(a, b Value) Value {
	switch {
	case op == is || op == isnt:
		if a.kind() == listKind && b.kind() == listKind {
			return errorValue
		}
		return Bool(identical(a, b) == (op == is))
	case a.kind() == errorKind || b.kind() == errorKind:
		return errorValue
	case a.kind() == undefinedKind || b.kind() == undefinedKind:
		return undefined
	case op.compares():
		return op.compare(a, b)
	case op.calculates():
		return op.calculate(a, b)
	case op == subscript:
		return itemAt(a, b)
	case a.kind() == intKind && b.kind() == intKind:
		return Int(op.onBits(a.bits, b.bits))
	}
	return errorValue
}

func itemAt(list, index Value) Value {
	if list.kind() != listKind || index.kind() != intKind {
		return errorValue
	}
	if index.bits < 0 || index.bits >= int64(len(list.items())) {
		return errorValue
	}
	return list.items()[index.bits]
}

func identical(a, b Value) bool {
	if a.kind() == realKind && b.kind() == realKind {
		return a.float() == b.float()
	}
	return a.kind() == b.kind() && a.bits == b.bits && a.text == b.text
}

func (op operator) compare(a, b Value) Value {
	switch {
	case a.kind() == stringKind && b.kind() == stringKind:
		return Bool(holds(op, compareFold(a.text, b.text), 0))
	case !a.isNumber() || !b.isNumber():
		return errorValue
	case a.kind() == realKind || b.kind() == realKind:
		return Bool(holds(op, a.float(), b.float()))
	}
	return Bool(holds(op, a.bits, b.bits))
}

func holds[T cmp.Ordered](op operator, a, b T) bool {
	switch op {
	case equal:
		return a == b
	case notEqual:
		return a != b
	case less:
		return a < b
	case lessOrEqual:
		return a <= b
	case greater:
		return a > b
	}
	return a >= b
}

func (op operator) calculate(a, b Value) Value {
	switch {
	case !a.isNumber() || !b.isNumber():
		return errorValue
	case a.kind() == realKind || b.kind() == realKind:
		return op.calculateReals(a.float(), b.float())
	}
	return op.calculateIntegers(a.bits, b.bits)
}

func (op operator) calculateReals(a, b float64) Value {
	if op == modulo {
		return errorValue
	}
	x := arithmetic(op, a, b)
	// HTCondor refuses positive infinity, but lets the negative one and NaN through.
	if math.IsInf(x, 1) {
		return errorValue
	}
	return Real(x)
}

func (op operator) calculateIntegers(a, b int64) Value {
	divides := op == divide || op == modulo
	quotientOverflows := a == math.MinInt64 && b == -1
	switch {
	case divides && b == 0:
		return errorValue
	case op == modulo:
		return Int(a % b)
	case op == divide && quotientOverflows:
		return Int(math.MaxInt64)
	}
	return Int(arithmetic(op, a, b))
}

func arithmetic[T int64 | float64](op operator, a, b T) T {
	switch op {
	case plus:
		return a + b
	case minus:
		return a - b
	case times:
		return a * b
	}
	return a / b
}

func (op operator) onBits(a, b int64) int64 {
	switch op {
	case bitOr:
		return a | b
	case bitXor:
		return a ^ b
	case bitAnd:
		return a & b
	case shiftLeft:
		return a << (b & 63)
	case shiftRight:
		return a >> (b & 63)
	}
	return int64(uint64(a) >> (b & 63))
}
