package framework

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

// Launchers are the names under which people call mpiexec.
var Launchers = []string{Mpiexec, "mpirun"}

var (
	launcherName = lazy.Regexp(`^(mpiexec|mpirun)(\.(hydra|mpich|openmpi))?$`)
	shellName    = lazy.Regexp(`^(ba|da|k|z)?sh$`)
	shellLine    = lazy.Regexp(`^#!.*[/ ](ba|da|k|z)?sh\b`)
	comment      = lazy.Regexp(`(^|\s)#.*`)
	hereDocument = lazy.Regexp(`(?:^|[^<])<<-?\s*\\?['"]?(\w+)`)
	// nonRunning are the commands that take a program's name without running it.
	nonRunning = []string{"echo", "printf", "which", "type", "command", "hash", "die", "usage"}
)

func isLauncher(word string) bool { return launcherName().MatchString(filepath.Base(word)) }

// CallsMpiexec reports whether a command is mpiexec, or a shell script that calls it. read returns the start of a
// program or file, or "".
func CallsMpiexec(words []string, read func(name string) string) bool {
	if slices.ContainsFunc(words, isLauncher) {
		return true
	}
	if !shellName().MatchString(filepath.Base(words[0])) {
		script := read(words[0])
		// Text with no #! line is run by a shell too.
		isPlainText := !strings.HasPrefix(script, "#!") && !strings.Contains(script, "\x00")
		isShellScript := isPlainText || shellLine().MatchString(script)
		return isShellScript && scriptCallsMpiexec(script)
	}
	// The shell's first argument that is no option is a script, or the name of one.
	for i := 1; i < len(words); i++ {
		if !strings.HasPrefix(words[i], "-") {
			return scriptCallsMpiexec(words[i]) || scriptCallsMpiexec(read(words[i]))
		}
		// An option that ends in o takes a value, as in -eo pipefail.
		if !strings.HasPrefix(words[i], "--") && strings.HasSuffix(words[i], "o") {
			i++
		}
	}
	return false
}

func scriptCallsMpiexec(script string) bool {
	documentEnd := ""
	for line := range strings.Lines(script) {
		if documentEnd != "" {
			if strings.TrimSpace(line) == documentEnd {
				documentEnd = ""
			}
			continue
		}
		line = comment().ReplaceAllString(line, "")
		if match := hereDocument().FindStringSubmatch(line); match != nil {
			documentEnd = match[1]
		}
		if slices.ContainsFunc(strings.FieldsFunc(line, endsCommand), runsLauncher) {
			return true
		}
	}
	return false
}

func endsCommand(r rune) bool { return strings.ContainsRune(";&|()`", r) }

func runsLauncher(command string) bool {
	for word := range strings.FieldsSeq(command) {
		if slices.Contains(nonRunning, word) {
			return false
		}
		if isLauncher(strings.Trim(word, `"'`)) {
			return true
		}
	}
	return false
}
