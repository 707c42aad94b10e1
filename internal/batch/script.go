package batch

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// Folder holds all of the files.
func (f Files) Folder() string { return filepath.Dir(f.Log) }

// Beside names another file of the pilot, which is removed with its ticket.
func (f Files) Beside(extension string) string {
	return strings.TrimSuffix(f.Log, filepath.Ext(f.Log)) + extension
}

// ReadProfile is bash that does what a login does. A profile may end in `exec zsh` or `zsh; exit`, which would swallow
// all that follows, so those commands do nothing meanwhile.
const ReadProfile = `set +o posix
exec() { :; }; exit() { :; }; logout() { :; }
[ ! -r /etc/profile ] || . /etc/profile </dev/null
for muster_profile in ~/.bash_profile ~/.bash_login ~/.profile; do
	[ ! -r "$muster_profile" ] || { . "$muster_profile" </dev/null; break; }
done
unset muster_profile; unset -f exec exit logout
`

// Script logs in, to find the batch system's commands where the site's profile puts them. It writes to the log
// itself, since some systems hold back a job's output until it has ended.
func (l Launch) Script() string {
	return fmt.Sprintf("#!/bin/bash\nexec >>%s 2>&1\n%s%s || echo %s\n",
		text.ShellJoin(l.Log), ReadProfile, text.ShellJoin(FromRunnableCopy(l.Command(l.Tag))...), text.ShellJoin(EndMark))
}

// HereDocument is the shell text of a command that reads input.
func HereDocument(words []string, input string) string {
	return text.ShellJoin(words...) + " <<'END'\n" + input + "END\n"
}

// A Reserved option is one that a pool cannot leave to the user.
type Reserved struct {
	// Names are its spellings. One of a single letter may have its value attached.
	Names []string
	Why   string
}

// Reasons for reserving an option.
const (
	ForName   = "muster finds its pilots by name"
	ForOutput = "muster reads the pilot's output"
	ForFolder = "tasks run in their submitter's folder"
	ForArray  = "use --max-pilots"
	ForWait   = "the server must not wait for the pilot"
	ForTime   = "use the pool's --time"
	ForNodes  = "use the pool's --nodes"
)

// CheckNative refuses a command's reserved options. attached says whether it reads -Nname as -N name.
func CheckNative(command string, arguments []string, attached bool, reserved []Reserved) error {
	for _, argument := range arguments {
		given, _, _ := strings.Cut(argument, "=")
		for _, option := range reserved {
			for _, name := range option.Names {
				hasValueAttached := attached && len(name) == 2 && strings.HasPrefix(argument, name)
				if given == name || hasValueAttached {
					longName := option.Names[len(option.Names)-1]
					return fmt.Errorf("%s's %s cannot be given after --: %s", command, longName, option.Why)
				}
			}
		}
	}
	return nil
}

// Mentions reports whether any argument holds the word.
func Mentions(arguments []string, word string) bool {
	return strings.Contains(strings.Join(arguments, "\n"), word)
}
