package placeholder

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// AddScript takes a script for the shell.
func (u *Use) AddScript(source string) error {
	pattern, err := u.add(source)
	if err != nil {
		return err
	}
	script, err := pattern.Script()
	if err = cmp.Or(err, u.checkOwnBraces(source)); err != nil {
		return err
	}
	for _, number := range script.numbers {
		u.require(number, checkNumber)
	}
	return u.walk(script)
}

// addFilledScript takes one whose values need no quotes.
func (u *Use) addFilledScript(source string) error {
	if _, err := u.add(source); err != nil {
		return err
	}
	return u.walk(Script{Text: source})
}

func (u *Use) walk(script Script) error {
	tree, err := syntax.NewParser().Parse(strings.NewReader(script.Text), "")
	if err != nil {
		// The shell has the last word on its own syntax, and will say what is wrong.
		return nil
	}
	walk := &scriptWalk{Use: u, script: script, assigned: map[string]bool{}}
	syntax.Walk(tree, walk.visit)
	for _, name := range walk.read {
		if meant := u.meantBy(name); meant != "" && !walk.assigned[name] {
			return fmt.Errorf("${%s} would be empty, as no such variable is set: write {%s}, with no $. "+
				"For a variable that only the node sets, write ${%[1]s?}", name, meant)
		}
	}
	return walk.err
}

// A scriptWalk finds the variables that a script reads and sets, and the places where it would take a value for code.
type scriptWalk struct {
	*Use
	script   Script
	read     []string
	assigned map[string]bool
	err      error
}

func (w *scriptWalk) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.Assign:
		if node.Name != nil {
			w.assigned[node.Name.Value] = true
		}
		w.requireNumbers(node.Index)
	case *syntax.WordIter:
		w.assigned[node.Name.Value] = true
	case *syntax.ParamExp:
		w.visitVariable(node)
	case *syntax.Stmt:
		for _, redirect := range node.Redirs {
			if isShellOnInput(node) && (redirect.Hdoc != nil || redirect.Op == syntax.WordHdoc) {
				w.requireAll(redirect, checkPlainWord)
			}
		}
	case *syntax.BinaryCmd:
		if call, isCall := node.X.Cmd.(*syntax.CallExpr); isCall && node.Op == syntax.Pipe && isShellOnInput(node.Y) && len(call.Args) > 1 {
			for _, word := range slices.DeleteFunc(slices.Clone(call.Args), isOnlyVariable) {
				w.requireAll(word, checkPlainWord)
			}
		}
	case *syntax.CallExpr:
		w.visitCall(node)
	case *syntax.BinaryArithm:
		if word, isWord := node.X.(*syntax.Word); isWord && node.Op == syntax.Assgn {
			w.assigned[word.Lit()] = true
		}
	case *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		w.requireNumbers(node)
	case *syntax.BinaryTest:
		if node.Op >= syntax.TsEql && node.Op <= syntax.TsGtr {
			w.requireNumbers(node)
		}
	}
	return true
}

func (w *scriptWalk) visitVariable(node *syntax.ParamExp) {
	allowsUnset := node.Exp != nil && node.Exp.Op >= syntax.AlternateUnset && node.Exp.Op <= syntax.AssignUnsetOrNull
	if node.Param != nil && !allowsUnset {
		w.read = append(w.read, node.Param.Value)
	}
	w.requireNumbers(node.Index)
	if node.Slice != nil {
		w.requireNumbers(node.Slice.Offset)
		w.requireNumbers(node.Slice.Length)
	}
}

var setters = strings.Fields("read mapfile readarray getopts printf")

func literalWords(call *syntax.CallExpr) []string {
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		words[i] = word.Lit()
	}
	return words
}

func isShellOnInput(statement *syntax.Stmt) bool {
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	return isCall && readsScript(literalWords(call))
}

func (w *scriptWalk) visitCall(call *syntax.CallExpr) {
	words := literalWords(call)
	for i := 1; i < len(words) && slices.Contains(setters, words[0]); i++ {
		w.assigned[words[i]] = true
	}
	inner := ScriptArgument(words)
	for i, word := range call.Args {
		values := w.valuesIn(word)
		switch {
		case len(values) == 0 || isOnlyVariable(word) && !isArgumentOfCode(words, i):
		case i == inner && slices.ContainsFunc(values, func(r reference) bool { return w.isCell(r.field) }):
			w.err = errors.New(`a placeholder stands in the script of a second shell, which would run its value as code: ` +
				`pass it as an argument, as in sh -c 'echo "$1"' sh {}`)
		case codeCheck(words, i) != nil:
			w.requireAll(word, codeCheck(words, i))
		}
	}
}

func isOnlyVariable(word *syntax.Word) bool {
	quoted, isQuoted := word.Parts[0].(*syntax.DblQuoted)
	return len(word.Parts) == 1 && isQuoted && len(quoted.Parts) == 1
}

// valuesIn returns the placeholders whose values become part of a node's text. A command in it gets them as arguments.
func (w *scriptWalk) valuesIn(root syntax.Node) (values []reference) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if expansion, isVariable := node.(*syntax.ParamExp); isVariable && expansion.Param != nil && !expansion.Length {
			for _, v := range w.script.used {
				if v.name == expansion.Param.Value {
					values = append(values, v.reference)
				}
			}
		}
		_, isCommand := node.(*syntax.CmdSubst)
		return !isCommand
	})
	return values
}

func (w *scriptWalk) requireNumbers(node syntax.Node) { w.requireAll(node, checkNumber) }

// requireAll accepts a nil node.
func (w *scriptWalk) requireAll(node syntax.Node, check func(string) error) {
	if node == nil {
		return
	}
	for _, value := range w.valuesIn(node) {
		w.require(value, check)
	}
}
