package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// PasteJoin is ShellJoin for people to read, and to paste into bash or zsh. The only control character that it leaves
// is the line end.
func PasteJoin(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case !utf8.ValidString(word) || strings.ContainsFunc(word, isUnseen):
			quoted[i] = dollarQuoted(word)
		case strings.Contains(word, "'") && !strings.ContainsAny(word, "\"$`\\!"):
			quoted[i] = `"` + word + `"`
		case i > 0 && IsPlainWord(word) && word[0] != '=':
			quoted[i] = word
		default:
			quoted[i] = ShellJoin(word)
		}
	}
	return strings.Join(quoted, " ")
}

// isUnseen is also true of the marks that reverse the direction of text.
func isUnseen(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }

func dollarQuoted(word string) string {
	var out strings.Builder
	for word != "" {
		r, size := utf8.DecodeRuneInString(word)
		switch {
		case r == '\t':
			out.WriteString(`\t`)
		case r == '\\' || r == '\'':
			out.WriteString(`\` + word[:size])
		case isUnseen(r) || r == utf8.RuneError || r == '!':
			for _, b := range []byte(word[:size]) {
				fmt.Fprintf(&out, `\%03o`, b)
			}
		default:
			out.WriteString(word[:size])
		}
		word = word[size:]
	}
	return "$'" + out.String() + "'"
}
