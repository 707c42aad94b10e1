package placeholder

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

// These are the checks of a rule. Each error completes a sentence that starts with the placeholder.

var errEmpty = errors.New("is empty")

func checkFilled(value string) error {
	if isBlank(value) {
		return errEmpty
	}
	return nil
}

var wholeNumber = lazy.Regexp(`^[+-]?\d+$`)

func checkNumber(value string) error {
	if !wholeNumber().MatchString(value) {
		return fmt.Errorf("is used in the shell's arithmetic, and %q is not a whole number", text.Shorten(value, 40))
	}
	return nil
}

// codeCharacters could end a string, or start a command, in some language.
const codeCharacters = "'\"`\\$;(){}|&<>\n"

func checkNotCode(value string) error {
	if strings.ContainsAny(value, codeCharacters) {
		return fmt.Errorf("stands in the text of a program, where %q would be read as code: "+
			"pass it as an argument of that program", text.Shorten(value, 40))
	}
	return nil
}

func checkPlainWord(value string) error {
	if strings.ContainsAny(value, codeCharacters+" \t*?[#") {
		return fmt.Errorf("is read by a second shell, which would not take %q as text: pass it in a variable or a file",
			text.Shorten(value, 40))
	}
	return nil
}
