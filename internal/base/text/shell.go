package text

import (
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

var plainWord = lazy.Regexp(`^[A-Za-z0-9_@%+=:,./-]+$`)

// IsPlainWord reports whether a shell takes s as it is.
func IsPlainWord(s string) bool { return plainWord().MatchString(s) }

// ShellJoin writes words so that a POSIX shell reads them back unchanged.
func ShellJoin(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		looksLikeAssignment := i == 0 && strings.Contains(word, "=")
		if !IsPlainWord(word) || looksLikeAssignment {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

// Exports writes NAME=VALUE for a POSIX shell.
func Exports(env []string) string {
	var lines strings.Builder
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		lines.WriteString("export " + name + "=" + ShellJoin(value) + "\n")
	}
	return lines.String()
}
