package placeholder

import (
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

var (
	// firstWord matches a script's first word after any assignments, unless the shell would expand it.
	firstWord = lazy.Regexp(`^\s*(?:\w+=[^\s'"$(]*\s+)*((?:[\w@%+:,./~-]|'[^']*'|\\')+)(?:[\s;&|]|$)`)
	// shellWords are a shell's keywords and built-in commands.
	shellWords = strings.Fields(`. : alias break builtin case cd command continue declare echo eval exec exit export
		false for function hash if let local popd printf pushd pwd read readonly return select set shift shopt source test
		time trap true type typeset ulimit umask unalias unset until wait while`)
)

// Program returns the program that a script starts with, or "" if only a shell can tell.
func Program(script string) string {
	match := firstWord().FindStringSubmatch(script)
	if match == nil || slices.Contains(shellWords, match[1]) {
		return ""
	}
	word := match[1]
	if rest, inHome := strings.CutPrefix(word, "~/"); inHome {
		word = os.Getenv("HOME") + "/" + rest
	}
	return strings.NewReplacer(`\'`, "'", "'", "").Replace(word)
}
