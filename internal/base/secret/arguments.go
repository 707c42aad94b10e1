package secret

import (
	"os"
	"strings"
	"unsafe"
)

// HideArguments masks this process's command line, which `ps` shows to every user. os.Args keeps the real one.
// Call it before anything else has read os.Args.
func HideArguments() {
	shown := MaskWords(maskVariables(os.Args))
	for i, word := range os.Args {
		if shown[i] == word {
			continue
		}
		// The strings of os.Args are the very memory that the kernel reads. Their lengths cannot change.
		os.Args[i] = strings.Clone(word)
		copy(unsafe.Slice(unsafe.StringData(word), len(word)), shown[i]+strings.Repeat(" ", len(word)))
	}
}

// maskVariables masks the value of each --env, whatever its name: a process's variables are private.
func maskVariables(words []string) (shown []string) {
	previous := ""
	for _, word := range words {
		variable, attached := strings.CutPrefix(word, "--env=")
		_, value, _ := strings.Cut(variable, "=")
		isVariable := attached || previous == "--env"
		if isVariable && value != "" {
			shown = append(shown, strings.TrimSuffix(word, value)+Masked)
		} else {
			shown = append(shown, word)
		}
		previous = word
	}
	return shown
}
