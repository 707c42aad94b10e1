package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

type option struct{ letter, value string }

// getopt is GNU's: it takes options from among the operands too, up to "--". In letters, a colon follows each option
// that takes a value.
func getopt(command, letters string, args []string) (options []option, operands []string, ok bool) {
	for len(args) > 0 {
		word := args[0]
		args = args[1:]
		if word == "--" {
			break
		}
		if len(word) < 2 || word[0] != '-' {
			operands = append(operands, word)
			continue
		}
		for rest := word[1:]; rest != ""; {
			o := option{letter: rest[:1]}
			rest = rest[1:]
			switch {
			case o.letter == ":" || !strings.Contains(letters, o.letter):
				fmt.Fprintf(os.Stderr, "%s: invalid option -- '%s'\n", command, o.letter)
				return nil, nil, false
			case !strings.Contains(letters, o.letter+":"):
				// It takes no value.
			case rest != "":
				o.value = rest
				rest = ""
			case len(args) > 0:
				o.value = args[0]
				args = args[1:]
			default:
				fmt.Fprintf(os.Stderr, "%s: option requires an argument -- '%s'\n", command, o.letter)
				return nil, nil, false
			}
			options = append(options, o)
		}
	}
	return options, append(operands, args...), true
}

func byLetter(options []option) map[string]string {
	m := map[string]string{}
	for _, o := range options {
		m[o.letter] = o.value
	}
	return m
}

func has(options map[string]string, key string) bool {
	_, ok := options[key]
	return ok
}

// unsupported refuses what PBS has and the stand-in lacks, rather than pretend.
func unsupported(options map[string]string, letters string) {
	for letter := range options {
		if strings.Contains(letters, letter) {
			site.Fail(70, "stand-in: -%s is not implemented", letter)
		}
	}
}
