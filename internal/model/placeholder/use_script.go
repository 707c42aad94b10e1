package placeholder

import (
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
	if err != nil {
		return err
	}
	if err := u.checkOwnBraces(source); err != nil {
		return err
	}
	for _, number := range script.numbers {
		u.require(number, checkNumber)
	}
	return u.walk(script)
}

// addFilledScript takes a script whose values need no quotes, and so are filled into its text.
func (u *Use) addFilledScript(source string) error {
	if _, err := u.add(source); err != nil {
		return err
	}
	return u.walk(Script{Text: source})
}

// walk refuses a variable that stands for a placeholder, and adds rules for values that would be read as code.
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

// A scriptWalk finds the variables that a script reads and sets, and the places where it would run a value as code.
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
		w.visitRedirects(node)
	case *syntax.BinaryCmd:
		w.visitPipe(node)
	case *syntax.CallExpr:
		w.visitCall(node)
	case *syntax.BinaryArithm:
		if word, isWord := node.X.(*syntax.Word); isWord && node.Op == syntax.Assgn {
			w.assigned[word.Lit()] = true
		}
	case *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		w.requireNumbers(node)
	case *syntax.BinaryTest:
		comparesNumbers := node.Op >= syntax.TsEql && node.Op <= syntax.TsGtr
		if comparesNumbers {
			w.requireNumbers(node)
		}
	}
	return true
}

// visitRedirects looks for a here-document or a here-string that is a shell's script.
func (w *scriptWalk) visitRedirects(statement *syntax.Stmt) {
	if !isShellOnInput(statement) {
		return
	}
	for _, redirect := range statement.Redirs {
		if redirect.Hdoc != nil || redirect.Op == syntax.WordHdoc {
			w.requireAll(redirect, checkPlainWord)
		}
	}
}

// visitPipe looks for `echo TEXT | sh`.
func (w *scriptWalk) visitPipe(node *syntax.BinaryCmd) {
	call, isCall := node.X.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) < 2 {
		return
	}
	if node.Op != syntax.Pipe || !isShellOnInput(node.Y) {
		return
	}
	for _, word := range call.Args {
		if !isOnlyVariable(word) {
			w.requireAll(word, checkPlainWord)
		}
	}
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

// setters are the commands that may set the variables that their arguments name.
var setters = strings.Fields("read mapfile readarray getopts printf")

// literalWords has "" for each word that is not plain text.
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
	if len(words) > 0 && slices.Contains(setters, words[0]) {
		for _, name := range words[1:] {
			w.assigned[name] = true
		}
	}
	innerScript := ScriptArgument(words)
	for i, word := range call.Args {
		values := w.valuesIn(word)
		// A lone placeholder is meant to be whatever its value is, even a whole command.
		standsAlone := isOnlyVariable(word) && !isArgumentOfCode(words, i)
		if len(values) == 0 || standsAlone {
			continue
		}
		hasCell := slices.ContainsFunc(values, func(r reference) bool { return w.isCell(r.field) })
		if i == innerScript && hasCell {
			w.err = errors.New(`a placeholder stands in the script of a second shell, which would run its value as code: ` +
				`pass it as an argument, as in sh -c 'echo "$1"' sh {}`)
		} else if check := codeCheck(words, i); check != nil {
			w.requireAll(word, check)
		}
	}
}

// isOnlyVariable is true of one thing in double quotes, which is what a lone placeholder becomes.
func isOnlyVariable(word *syntax.Word) bool {
	quoted, isQuoted := word.Parts[0].(*syntax.DblQuoted)
	return len(word.Parts) == 1 && isQuoted && len(quoted.Parts) == 1
}

// valuesIn returns the placeholders whose values become part of a node's text. A command in it gets them as arguments.
func (w *scriptWalk) valuesIn(root syntax.Node) (values []reference) {
	syntax.Walk(root, func(node syntax.Node) bool {
		expansion, isVariable := node.(*syntax.ParamExp)
		givesValue := isVariable && expansion.Param != nil && !expansion.Length
		if givesValue {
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
