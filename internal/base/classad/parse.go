package classad

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
)

const (
	maxSourceBytes = 64 << 10
	maxNesting     = 100
)

// precedence lists the binary operators from the loosest to the tightest.
var precedence = [][]operator{
	{or}, {and}, {bitOr}, {bitXor}, {bitAnd},
	{equal, notEqual, is, isnt},
	{less, lessOrEqual, greater, greaterOrEqual},
	{shiftLeft, shiftRight, shiftRightUnsigned},
	{plus, minus},
	{times, divide, modulo},
}

var unaryOperators = []operator{not, bitNot, plus, minus}

// Parse reads an expression in HTCondor's old syntax. Its error is a *SyntaxError.
func Parse(source string) (*Expr, error) {
	if len(source) > maxSourceBytes {
		return nil, errorAt(source, maxSourceBytes, "the expression is longer than "+text.Count(maxSourceBytes, "byte"))
	}
	tokens, err := lex(source)
	if err != nil {
		return nil, err
	}
	p := parser{source: source, tokens: tokens}
	root := p.expression()
	if p.peek().kind != endToken {
		p.unexpected("an operator")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Expr{source: source, root: root}, nil
}

// parser keeps its first error and then stands at the end, so that every rule returns without checking.
type parser struct {
	source  string
	tokens  []token
	next    int
	nesting int
	err     error
}

func (p *parser) peek() token { return p.tokens[p.next] }

func (p *parser) take() token {
	t := p.peek()
	if t.kind != endToken {
		p.next++
	}
	return t
}

func (p *parser) sees(symbol string) bool {
	return p.peek().kind == symbolToken && p.peek().text == symbol
}

func (p *parser) accept(symbol string) bool {
	seen := p.sees(symbol)
	if seen {
		p.next++
	}
	return seen
}

func (p *parser) acceptOneOf(operators []operator) (operator, bool) {
	for _, op := range operators {
		if p.accept(op.String()) {
			return op, true
		}
	}
	return 0, false
}

// finish gives a node the source from start to the last token taken.
func (p *parser) finish(n *node, start int) *node {
	n.start, n.end = start, p.tokens[max(p.next-1, 0)].end
	return n
}

func (p *parser) fail(offset int, cause string) *node {
	if p.err == nil {
		p.err = errorAt(p.source, offset, cause)
	}
	p.next = len(p.tokens) - 1
	return &node{}
}

var wordHints = map[string]string{"and": ": write &&", "or": ": write ||", "in": ": write member(NAME, {A, B})"}

func (p *parser) unexpected(wanted string) *node {
	t := p.peek()
	found := p.source[t.start:t.end]
	var previous token
	if p.next > 0 {
		previous = p.tokens[p.next-1]
	}
	switch {
	case len(p.tokens) == 1:
		return p.fail(0, "the expression is empty")
	case t.kind == endToken:
		return p.fail(t.start, "expected "+wanted+", but the expression ends")
	case previous.kind == nameToken && equalFold(previous.text, "not"):
		return p.fail(previous.start, "there is no operator \"not\": write !")
	case t.value.kind() != stringKind:
		return p.fail(t.start, fmt.Sprintf("expected %s, not %q%s", wanted, brief(found), wordHints[fold(found)]))
	}
	return p.fail(t.start, fmt.Sprintf("expected %s, not the string %s", wanted, brief(found)))
}

func (p *parser) close(opening token, symbol, wanted string) {
	if p.accept(symbol) {
		return
	}
	if p.peek().kind == endToken {
		p.fail(opening.start, fmt.Sprintf("this %q has no %q", opening.text, symbol))
	}
	p.unexpected(wanted)
}

// nested applies a rule by which the grammar recurs. The token that opens the level has been taken.
func (p *parser) nested(rule func() *node) *node {
	if p.nesting == maxNesting {
		return p.fail(p.tokens[p.next-1].start, fmt.Sprintf("the expression is nested more than %d deep", maxNesting))
	}
	p.nesting++
	defer func() { p.nesting-- }()
	return rule()
}

func (p *parser) expression() *node {
	start := p.peek().start
	condition := p.binary(0)
	question := p.peek()
	if !p.accept("?") {
		return condition
	}
	// With a space in it, ?: binds as loosely as the conditional.
	if p.accept(":") {
		return p.chain([]*node{condition, p.nested(p.expression)}, []operator{elvis}, start)
	}
	ifTrue := p.nested(p.expression)
	p.close(question, ":", `":"`)
	ifFalse := p.nested(p.expression)
	return p.finish(&node{form: conditionalForm, operands: []*node{condition, ifTrue, ifFalse}}, start)
}

func (p *parser) binary(level int) *node {
	if level == len(precedence) {
		return p.unary()
	}
	start := p.peek().start
	operands := []*node{p.binary(level + 1)}
	var operators []operator
	for {
		op, ok := p.acceptOneOf(precedence[level])
		if !ok {
			return p.chain(operands, operators, start)
		}
		operators = append(operators, op)
		operands = append(operands, p.binary(level+1))
	}
}

func (p *parser) chain(operands []*node, operators []operator, start int) *node {
	if len(operators) == 0 {
		return operands[0]
	}
	return p.finish(&node{form: chainForm, operands: operands, operators: operators}, start)
}

func (p *parser) unary() *node {
	if p.seesNegativeNumber() {
		return p.postfix()
	}
	start := p.peek().start
	op, ok := p.acceptOneOf(unaryOperators)
	if !ok {
		return p.postfix()
	}
	operand := p.nested(p.unary)
	return p.finish(&node{form: unaryForm, operators: []operator{op}, operands: []*node{operand}}, start)
}

func (p *parser) seesNegativeNumber() bool {
	return p.sees("-") && p.tokens[p.next+1].kind == numberToken
}

// postfix includes ?:, which in HTCondor binds as tightly as a subscript.
func (p *parser) postfix() *node {
	start := p.peek().start
	operands := []*node{p.primary()}
	var operators []operator
	for {
		opening := p.peek()
		switch {
		case p.accept("["):
			operators = append(operators, subscript)
			operands = append(operands, p.nested(p.expression))
			p.close(opening, "]", `"]"`)
		case p.accept("?:"):
			operators = append(operators, elvis)
			operands = append(operands, p.nested(p.unary))
		default:
			return p.chain(operands, operators, start)
		}
	}
}

func (p *parser) primary() *node {
	first := p.peek()
	switch {
	case first.kind == valueToken:
		return p.finish(&node{value: p.take().value}, first.start)
	case first.kind == numberToken || p.seesNegativeNumber():
		return p.number()
	case first.kind == nameToken:
		return p.callOrReference()
	case p.accept("("):
		inner := p.nested(p.expression)
		p.close(first, ")", `an operator or ")"`)
		return inner
	case p.accept("{"):
		return p.list(first)
	}
	return p.unexpected("a value")
}

func (p *parser) number() *node {
	start := p.peek().start
	sign := ""
	if p.accept("-") {
		sign = "-"
	}
	value, err := parseNumber(sign + p.take().text)
	if err != nil {
		return p.fail(start, err.Error())
	}
	return p.finish(&node{value: value}, start)
}

func (p *parser) list(opening token) *node {
	items := p.items(opening, "}")
	if slices.ContainsFunc(items, func(item *node) bool { return item.form != literalForm }) {
		return p.finish(&node{form: listForm, operands: items}, opening.start)
	}
	values := make([]Value, len(items))
	for i, item := range items {
		values[i] = item.value
	}
	return p.finish(&node{value: List(values...)}, opening.start)
}

func (p *parser) items(opening token, closing string) []*node {
	var items []*node
	for !p.sees(closing) && p.peek().kind != endToken {
		items = append(items, p.nested(p.expression))
		// The old syntax also parts arguments with semicolons.
		hasSeparator := p.accept(",") || closing == ")" && p.accept(";")
		if !hasSeparator {
			break
		}
	}
	p.close(opening, closing, fmt.Sprintf(`"," or %q`, closing))
	return items
}

func (p *parser) callOrReference() *node {
	first := p.take()
	if p.sees("(") {
		arguments := p.items(p.take(), ")")
		call := p.finish(&node{form: callForm, name: first.text, operands: arguments}, first.start)
		call.bind()
		return call
	}
	reference := &node{form: referenceForm, name: first.text}
	if p.accept(".") {
		reference.hasScope = true
		reference.ofTarget = equalFold(first.text, "TARGET")
		if !reference.ofTarget && !equalFold(first.text, "MY") {
			return p.fail(first.start, "only MY and TARGET can stand before a dot, and "+quotesHint)
		}
		if p.peek().kind != nameToken {
			return p.unexpected("the name of an attribute")
		}
		reference.name = p.take().text
	}
	return p.finish(reference, first.start)
}

// brief makes a piece of source or data fit for a message.
func brief(s string) string { return text.Shorten(oneLine(s), 80) }
