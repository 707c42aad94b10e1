package placeholder

import (
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lazy"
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

// isCode reports whether a word is a program in a language for which muster cannot quote, as after `python -c`.
func isCode(words []string, position int) bool {
	const mostOptions = 5
	return beforeCode().MatchString(strings.Join(words[max(0, position-mostOptions):position], " "))
}
