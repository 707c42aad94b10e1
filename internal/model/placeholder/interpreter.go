package placeholder

import (
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

var shells = strings.Fields("sh bash dash ash ksh mksh zsh")

func isShell(program string) bool { return slices.Contains(shells, path.Base(program)) }

// ScriptArgument returns which word is the script of a shell's -c, or -1. The shell may follow other words, as in
// `timeout 9 bash -ec SCRIPT`.
func ScriptArgument(words []string) int {
	for i, word := range words {
		if !isShell(word) {
			continue
		}
		if script := scriptAmong(words[i+1:]); script >= 0 {
			return i + 1 + script
		}
	}
	return -1
}

// scriptAmong returns which of a shell's arguments is the script of -c, or -1.
func scriptAmong(arguments []string) int {
	hasScript := false
	for i := 0; i < len(arguments); i++ {
		word := arguments[i]
		switch {
		case word == "--rcfile" || word == "--init-file":
			i++
		case strings.HasPrefix(word, "--"):
			// The other long options take no value.
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			hasScript = hasScript || strings.Contains(word, "c")
			// Each -o and -O takes a value.
			i += strings.Count(strings.ToLower(word), "o")
		case hasScript:
			return i
		default:
			return -1
		}
	}
	return -1
}

// beforeCode matches the words before the text of a program in another language, such as `python -c`.
var beforeCode = lazy.Regexp(`(?:^|[/ ])(?:(?:python[\d.]*|t?csh|fish)(?: -\w+)* -[a-zA-Z]*c|` +
	`(?:perl|ruby|node|julia|Rscript|R)(?: --?[\w-]+)* -[a-zA-Z]*e)$`)

// beforeShellText matches the words before text that a second shell reads, such as `ssh HOST` or `flock FILE -c`.
var beforeShellText = lazy.Regexp(`^(?:eval|trap|(?:\S*/)?(?:ssh|watch))(?: |$)|` +
	`^(?:\S*/)?(?:flock|script|su|sg) (?:.* )?-[a-z]*c$`)

// codeCheck returns the check for values in a word that is a program for which muster cannot quote, as after
// `python -c` or `eval`. It returns nil for any other word.
func codeCheck(words []string, position int) func(string) error {
	const mostOptions = 5
	switch {
	case beforeCode().MatchString(strings.Join(words[max(0, position-mostOptions):position], " ")):
		return checkNotCode
	case beforeShellText().MatchString(strings.Join(words[:position], " ")):
		return checkPlainWord
	}
	return nil
}

// readsScript is true of a shell that takes its script from standard input.
func readsScript(words []string) bool {
	if len(words) == 0 || !isShell(words[0]) {
		return false
	}
	isOperand := func(word string) bool { return !strings.HasPrefix(word, "-") }
	return !slices.ContainsFunc(words[1:], isOperand)
}

// isArgumentOfCode is true of a word that eval or ssh joins to the command before it. A lone placeholder there is no
// whole command.
func isArgumentOfCode(words []string, position int) bool {
	isOfEval := position > 1 && words[0] == "eval"
	isOfSSH := position > 2 && path.Base(words[0]) == "ssh"
	return isOfEval || isOfSSH
}
