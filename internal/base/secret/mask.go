// Package secret keeps passwords out of what is shown. What is stored, sent and run is never masked.
package secret

import (
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

// Masked is shown in place of a secret.
const Masked = "***"

const (
	// name is how the name of a secret ends. PASSWORD_FILE, max_tokens and --sort-key are none.
	name = `(?:(?i:passw(?:or)?d|passphrase|secret|token|credentials?|` +
		`(?:api|access|account|secret|private)[_.-]?key(?:_base)?|(?:\b|_)pass|[_;]pwd)|_KEY)\d*`
	// option takes the next word as its value.
	option = `--[\w.-]*` + name
	quoted = `"(?:\\.|[^"\\])*"`
	// bareWord is unquoted shell text, less the punctuation at its end.
	bareWord = `(?:\\.|\S)*[^\s;,'")]`
	// quotedWord starts with quotes or a command substitution.
	quotedWord = `(?:` + quoted + `|'[^']*'|\$\([^)]*\))(?:\\.|` + quoted + `|'[^']*')*(?:` + bareWord + `)?`
	value      = `(?:` + quotedWord + `|` + bareWord + `)`
	user       = `://[^\s/:@]*:`
	// password may hold / and @, which people do not escape. Digits and a slash are a port and a path.
	password = `(?:\d+|\d*[^\d/\s]\S*)`
)

// A rule's first group is what comes before a secret, and its second, if any, what comes after.
type rule struct {
	// hint is in every match.
	hint    string
	pattern func() *regexp.Regexp
}

var rules = []rule{
	{"@", lazy.Regexp(`(` + user + `)` + password + `(@)`)},
	// A token in the place of a user.
	{"@", lazy.Regexp(`(https?://)[\w-]{20,}(@)`)},
	{`"`, lazy.Regexp(`((?:^|\s)"[\w.=-]*` + name + `=)[^"]+(")`)},
	{`'`, lazy.Regexp(`((?:^|\s)'[\w.=-]*` + name + `=)[^']+(')`)},
	{"=", lazy.Regexp(`(` + name + `(?:=| += +))` + value)},
	{"--", lazy.Regexp(`(` + option + ` +)` + value)},
	{"ation:", lazy.Regexp(`([Aa]uthorization: *\w+ +)[\w.~+/=-]+`)},
	// JSON, and a variable of a pod.
	{`"`, lazy.Regexp(`(` + name + `"(?:\s*,\s*"value")?\s*:\s*")(?:\\.|[^"\\])+(")`)},
	{`"value"`, lazy.Regexp(`("value"\s*:\s*")(?:\\.|[^"\\])+("\s*,\s*"name"\s*:\s*"\w*` + name + `")`)},
}

var nameHints = []string{"pass", "pwd", "secret", "token", "credential", "key", "authorization"}

// mayHoldSecret, like the rules' hints, spares a list of a million tasks the regular expressions.
func mayHoldSecret(s string) bool {
	if strings.Contains(s, "://") && strings.Contains(s, "@") {
		return true
	}
	lower := strings.ToLower(s)
	return slices.ContainsFunc(nameHints, func(hint string) bool { return strings.Contains(lower, hint) })
}

// Mask puts *** for the password in a URL, and for the value of a variable or option that is named like a secret.
func Mask(s string) string {
	if !mayHoldSecret(s) {
		return s
	}
	for _, rule := range rules {
		if strings.Contains(s, rule.hint) {
			s = rule.pattern().ReplaceAllString(s, "${1}"+Masked+"${2}")
		}
	}
	return s
}

var (
	wholeName   = lazy.Regexp(name + `$`)
	wholeOption = lazy.Regexp(`^` + option + `$`)
	// In one argument, a secret may hold spaces with no quotes around them.
	wholeValue = lazy.Regexp(`(?s)^([\w.,=-]*?` + name + `=).+|^([\w.=-]*` + user + `)[^/@]+(@)`)
)

// IsName reports whether a column of that name holds secrets. In a table, a bare "token" is mostly a word of a text.
func IsName(column string) bool {
	if strings.EqualFold(column, "token") {
		return false
	}
	return mayHoldSecret(column) && wholeName().MatchString(column)
}

// MaskWords is Mask for a command's arguments.
func MaskWords(words []string) []string {
	shown := slices.Clone(words)
	previous := ""
	for i, word := range words {
		isCommand := i == 0 && !strings.HasPrefix(word, "-")
		isScript := isCommand || previous == "-c" || previous == "--shell"
		followsSecretOption := mayHoldSecret(previous) && wholeOption().MatchString(previous)
		switch {
		case followsSecretOption && !strings.HasPrefix(word, "--"):
			shown[i] = Masked
		case !isScript && mayHoldSecret(word):
			shown[i] = Mask(wholeValue().ReplaceAllString(word, "${1}${2}"+Masked+"${3}"))
		default:
			shown[i] = Mask(word)
		}
		previous = word
	}
	return shown
}
