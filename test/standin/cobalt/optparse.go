package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

type option struct{ name, value string }

// optparse is Python's, stopping at the first operand. Each entry of spec is [letter/]name, with = if it takes a value.
func optparse(spec string, args []string) (options []option, operands []string) {
	for len(args) > 0 && isFlag(args[0]) {
		word := args[0]
		args = args[1:]
		if word == "--" {
			break
		}
		flag, value, attached := cutValue(word)
		name, takesValue := strings.CutSuffix(lookUp(spec, flag), "=")
		switch {
		case takesValue && attached:
		case takesValue && len(args) == 0:
			usageError("%s option requires an argument", flag)
		case takesValue:
			value = args[0]
			args = args[1:]
		case attached && strings.HasPrefix(flag, "--"):
			usageError("%s option does not take a value", flag)
		case attached:
			// The rest of the word is more letters, as in -lf.
			args = append([]string{"-" + value}, args...)
		}
		options = append(options, option{name, value})
	}
	return options, args
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

// cutValue takes --name=value and -xvalue apart.
func cutValue(word string) (flag, value string, attached bool) {
	if strings.HasPrefix(word, "--") {
		return strings.Cut(word, "=")
	}
	return word[:2], word[2:], len(word) > 2
}

// lookUp returns a flag's name as the spec has it. A long flag may be cut short.
func lookUp(spec, flag string) string {
	if flag == "--version" {
		fmt.Printf("version: \"%s \" + $Revision: 559 $ + , Cobalt  + $Version$\n", filepath.Base(os.Args[0]))
		os.Exit(0)
	}
	var candidates []string
	for entry := range strings.FieldsSeq(spec) {
		letter, name, ok := strings.Cut(entry, "/")
		if !ok {
			letter, name = "", entry
		}
		if flag == "-"+letter || flag == "--"+strings.TrimSuffix(name, "=") {
			return name
		}
		if strings.HasPrefix("--"+name, flag) {
			candidates = append(candidates, name)
		}
	}
	if candidates == nil {
		usageError("no such option: %s", flag)
	}
	if len(candidates) > 1 {
		usageError("ambiguous option: %s", flag)
	}
	return candidates[0]
}

func usageError(format string, args ...any) {
	site.Fail(2, "Usage: %s [options]\n\n%[1]s: error: %s", filepath.Base(os.Args[0]), fmt.Sprintf(format, args...))
}

func byName(options []option) map[string]string {
	m := map[string]string{}
	for _, o := range options {
		m[o.name] = o.value
	}
	return m
}

func has(options map[string]string, name string) bool {
	_, ok := options[name]
	return ok
}
