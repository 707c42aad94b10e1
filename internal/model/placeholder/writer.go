package placeholder

import (
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// ShellWriter builds a script, and quotes values to suit the place where they stand.
type ShellWriter struct {
	out   strings.Builder
	shell shellReader
}

func (w *ShellWriter) String() string { return w.out.String() }

// Code adds shell text.
func (w *ShellWriter) Code(s string) {
	w.shell.read(s)
	w.out.WriteString(s)
}

// Value adds text that is to stay text.
func (w *ShellWriter) Value(s string) {
	inSingleQuotes := strings.ReplaceAll(s, "'", `'\''`)
	switch w.shell.current() {
	case singleQuoted:
		s = inSingleQuotes
	case dollarQuoted:
		s = "''" + inSingleQuotes + "'$'"
	case doubleQuoted:
		s = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`", `"`, `\"`).Replace(s)
	case document:
		s = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`").Replace(s)
	case quotedDocument, comment:
		// The shell takes it as it is.
	default:
		if !text.IsPlainWord(s) {
			s = "'" + inSingleQuotes + "'"
		}
	}
	w.out.WriteString(s)
	w.shell.inWord = true
}

// Variable adds a variable's value, as one word.
func (w *ShellWriter) Variable(name string) {
	reference := "${" + name + "}"
	switch w.shell.current() {
	case singleQuoted:
		reference = `'"` + reference + `"'`
	case dollarQuoted:
		reference = `'"` + reference + `"$'`
	case doubleQuoted, document, quotedDocument, comment, arithmetic:
		// The shell does not split it into words here.
	default:
		reference = `"` + reference + `"`
	}
	w.out.WriteString(reference)
	w.shell.inWord = true
}
