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
	if w.shell.open == nil {
		w.shell.open = []context{bare}
	}
	w.shell.read(s)
	w.out.WriteString(s)
}

// Value adds text that is to stay text.
func (w *ShellWriter) Value(s string) {
	w.Code("")
	inSingleQuotes := strings.ReplaceAll(s, "'", `'\''`)
	switch w.shell.current() {
	case singleQuoted:
		s = inSingleQuotes
	case escaped:
		s = "''" + inSingleQuotes + "'$'"
	case doubleQuoted:
		s = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`", `"`, `\"`).Replace(s)
	case document:
		s = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`").Replace(s)
	case quotedDocument, comment:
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
	w.Code("")
	reference := "${" + name + "}"
	switch w.shell.current() {
	case singleQuoted:
		reference = `'"` + reference + `"'`
	case escaped:
		reference = `'"` + reference + `"$'`
	case doubleQuoted, document, quotedDocument, comment, arithmetic:
	default:
		reference = `"` + reference + `"`
	}
	w.out.WriteString(reference)
	w.shell.inWord = true
}
