package each

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// RunItem is the script of a task whose item is a command.
const RunItem = "eval {}"

// A commandReader makes an item of each command. Blank lines and comments make none.
type commandReader struct {
	*reader
	parser *syntax.Parser
	// gang has the placeholders of the tasks' gang.
	gang []string
}

func newCommandReader(file string, gang []string) *commandReader {
	return &commandReader{newReader(file), syntax.NewParser(syntax.KeepComments(true)), gang}
}

// ReadCommands reads a shell command from each line. As in a shell, a backslash joins a line to the next.
func ReadCommands(file string, data []byte, gang []string) (Items, error) {
	r := newCommandReader(file, gang)
	data, err := text.Decode(data)
	if err != nil {
		return Items{}, r.errorAt(0, "%w", err)
	}
	lines := strings.Split(string(data), "\n")
	for next := 0; next < len(lines); next++ {
		first := next
		for r.goesOn(lines[first : next+1]) {
			next++
			if next == len(lines) || isBlank(lines[next]) || startsWithHash([]byte(strings.TrimSpace(lines[next]))) {
				return Items{}, r.errorAt(next, `the line ends in \, but the next does not go on with its command: `+
					`remove the \, or what stands between the two`)
			}
		}
		command := strings.Join(lines[first:next+1], "\n")
		if r.goesOn([]string{strings.TrimSpace(command)}) {
			return Items{}, r.errorAt(next+1, `a space follows the \ at the line's end, so the command does not go on: `+
				"remove the space")
		}
		if err := r.addCommand(first+1, command); err != nil {
			return Items{}, err
		}
	}
	return r.finish()
}

// Commands is ReadCommands for a program's list, in which a command may have several lines.
func Commands(list, gang []string) (Items, error) {
	r := newCommandReader("commands", gang)
	for i, command := range list {
		err := r.addCommand(i+1, command)
		if fault, ok := errors.AsType[*text.LineError](err); ok {
			return Items{}, fmt.Errorf("command %d: %w", i, fault.Err)
		}
	}
	if len(r.items.Rows) == 0 {
		return Items{}, errors.New("there are no commands, so there is nothing to run")
	}
	return r.items, nil
}

func (r *commandReader) finish() (Items, error) {
	if len(r.items.Rows) == 0 {
		return Items{}, r.errorAt(0, "there are no commands in it, so there is nothing to run")
	}
	return r.items, nil
}

// goesOn reports whether lines end in a backslash that is neither escaped nor part of a comment.
func (r *commandReader) goesOn(lines []string) bool {
	last := lines[len(lines)-1]
	backslashes := len(last) - len(strings.TrimRight(last, `\`))
	if backslashes%2 == 0 {
		return false
	}
	if !strings.Contains(last, "#") {
		return true
	}
	script := strings.TrimRight(strings.Join(lines, "\n"), `\`)
	tree, err := r.parser.Parse(strings.NewReader(script), "")
	if err != nil {
		return true
	}
	endsInComment := false
	syntax.Walk(tree, func(node syntax.Node) bool {
		_, isComment := node.(*syntax.Comment)
		endsInComment = endsInComment || isComment
		return true
	})
	return !endsInComment
}

func (r *commandReader) addCommand(line int, command string) error {
	command = strings.TrimSpace(command)
	if command == "" {
		return nil
	}
	script, err := r.withVariables(command)
	if err != nil {
		return r.errorAt(line, "%w", err)
	}
	tree, err := r.parser.Parse(strings.NewReader(script+"\n"), "")
	switch {
	case syntax.IsIncomplete(err), err == nil && hasOpenDocument(tree):
		return r.errorAt(line, `%q is not a whole command: put all of it on one line, or end its lines with \`,
			text.Shorten(command, 40))
	case err != nil:
		// The shell has the last word on its own syntax, and will say what is wrong.
	case len(tree.Stmts) == 0:
		return nil
	case strings.Contains(command, noBreakSpace) && hasBareNoBreakSpace(tree):
		return r.errorAt(line, "a no-break space, as from a web page, would not separate the words of %q: "+
			"type the space again, or put it in quotes", text.Shorten(command, 40))
	case len(tree.Stmts) == 1 && onlySetsUp(tree.Stmts[0]):
		return r.errorAt(line, "%q would not reach the other commands, as each has a shell of its own: "+
			"put it before each with &&, or use --cwd and --env", text.Shorten(command, 40))
	}
	return r.add(line, script, nil)
}

// hasOpenDocument finds a here-document that the end of the script closes, which the shell would accept.
func hasOpenDocument(tree *syntax.File) (isOpen bool) {
	syntax.Walk(tree, func(node syntax.Node) bool {
		redirect, isRedirect := node.(*syntax.Redirect)
		if isRedirect && (redirect.Op == syntax.Hdoc || redirect.Op == syntax.DashHdoc) {
			isOpen = isOpen || !redirect.ClosePos.IsValid()
		}
		return true
	})
	return isOpen
}

const noBreakSpace = "\u00a0"

// hasBareNoBreakSpace finds one outside quotes in the words of a command.
func hasBareNoBreakSpace(tree *syntax.File) (isFound bool) {
	isBare := func(part syntax.WordPart) bool {
		literal, isLiteral := part.(*syntax.Lit)
		return isLiteral && strings.Contains(literal.Value, noBreakSpace)
	}
	syntax.Walk(tree, func(node syntax.Node) bool {
		if call, isCall := node.(*syntax.CallExpr); isCall {
			for _, word := range call.Args {
				isFound = isFound || slices.ContainsFunc(word.Parts, isBare)
			}
		}
		return true
	})
	return isFound
}

// withVariables writes {index}, {job} and {attempt} as the variables that every task has.
func (r *commandReader) withVariables(command string) (string, error) {
	if !strings.Contains(command, "{") {
		return command, nil
	}
	pattern, err := placeholder.NewNames(false, nil, r.gang).Parse(command)
	if err != nil {
		return "", err
	}
	script, err := pattern.Script()
	if err != nil {
		return "", err
	}
	others, err := script.Variables(placeholder.Values{Gang: slices.Repeat([]string{"0"}, len(r.gang))})
	if len(others) > 0 {
		return "", errors.New("a list of commands can have no placeholders but {index}, {job} and {attempt}: " +
			"use a variable, such as $RANK")
	}
	return script.Text, err
}

// onlySetsUp is true of a statement that does nothing but prepare its shell for later ones.
func onlySetsUp(statement *syntax.Stmt) bool {
	if len(statement.Redirs) > 0 {
		return false
	}
	switch command := statement.Cmd.(type) {
	case *syntax.DeclClause:
		isAssignment := func(argument *syntax.Assign) bool { return argument.Name != nil }
		return slices.ContainsFunc(command.Args, isAssignment)
	case *syntax.FuncDecl:
		return true
	case *syntax.CallExpr:
		if len(command.Args) < 2 {
			return len(command.Args) == 0
		}
		program, verb := command.Args[0].Lit(), command.Args[1].Lit()
		return program == "cd" || program == "set" || program == "module" && verb == "load" ||
			program == "conda" && verb == "activate"
	}
	return false
}
