package placeholder

import (
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

var shells = strings.Fields("sh bash dash ash ksh mksh zsh")

// ScriptArgument returns which word is the script of a shell's -c, or -1. The shell may follow other words, as in `timeout 9 bash -ec SCRIPT`.
func ScriptArgument(words []string) int {
	for i, word := range words {
		if !slices.Contains(shells, path.Base(word)) {
			continue
		}
		if script := scriptAmong(words[i+1:]); script >= 0 {
			return i + 1 + script
		}
	}
	return -1
}

// scriptAmong reads a shell's arguments.
func scriptAmong(arguments []string) int {
	hasScript := false
	for i := 0; i < len(arguments); i++ {
		switch word := arguments[i]; {
		case word == "--rcfile" || word == "--init-file":
			i++
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			hasScript = hasScript || strings.Contains(word, "c")
			i += strings.Count(strings.ToLower(word), "o")
		case hasScript:
			return i
		default:
			return -1
		}
	}
	return -1
}

var beforeCode = lazy.Regexp(`(?:^|[/ ])(?:(?:python[\d.]*|t?csh|fish)(?: -\w+)* -[a-zA-Z]*c|` +
	`(?:perl|ruby|node|julia|Rscript|R)(?: --?[\w-]+)* -[a-zA-Z]*e)$`)

var beforeShellText = lazy.Regexp(`^(?:eval|trap|(?:\S*/)?(?:ssh|watch))(?: |$)|^(?:\S*/)?(?:flock|script|su|sg) (?:.* )?-[a-z]*c$`)

// codeCheck returns the check for values in a word that is a program for which muster cannot quote, as after `python -c`
// or `eval`. It returns nil for any other word.
func codeCheck(words []string, position int) func(string) error {
	const mostOptions = 5
	switch {
	case beforeCode().MatchString(strings.Join(words[max(0, position-mostOptions):position], " ")):
		return checkInert
	case beforeShellText().MatchString(strings.Join(words[:position], " ")):
		return checkPlainWord
	}
	return nil
}

// readsScript is true of a shell that takes its script from standard input.
func readsScript(words []string) bool {
	isOperand := func(word string) bool { return !strings.HasPrefix(word, "-") }
	return len(words) > 0 && slices.Contains(shells, path.Base(words[0])) && !slices.ContainsFunc(words[1:], isOperand)
}

// isArgumentOfCode is true of a word that eval or ssh joins to the command before it. A lone placeholder there is no whole command.
func isArgumentOfCode(words []string, position int) bool {
	return position > 1 && words[0] == "eval" || position > 2 && path.Base(words[0]) == "ssh"
}
