package ssh

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	// valued are ssh's options that take a value, and plain are the others that make sense for a pilot.
	valued, plain = "BbcEFIiJlmoPpS", "46AaCKkqvXxYy"
	example       = "as in `-- -i ~/.ssh/lab node1 me@node2`"
)

var destination = lazy.Regexp(`^(ssh://)?([\w.@-]+@)?[\w\[][\w.:%\]-]*$`)

// reach is a pool's native arguments.
type reach struct{ options, hosts []string }

func readArguments(pool *pb.PoolSpec) (r reach, _ error) {
	for words := text.Strings(pool.GetNativeArguments()); len(words) > 0; words = words[1:] {
		letters, isOption := strings.CutPrefix(words[0], "-")
		if !isOption {
			for host := range strings.SplitSeq(words[0], ",") {
				if !destination().MatchString(host) || host[0] == '-' {
					return r, fmt.Errorf("%q is not a host: after -- come ssh's options and the hosts, %s", host, example)
				}
				if !slices.Contains(r.hosts, host) {
					r.hosts = append(r.hosts, host)
				}
			}
			continue
		}
		r.options = append(r.options, words[0])
		switch rest := strings.TrimLeft(letters, plain); {
		case letters == "" || rest != "" && !strings.Contains(valued, rest[:1]):
			return r, fmt.Errorf("ssh's %s cannot be given to a pool", words[0])
		case len(rest) == 1 && len(words) == 1:
			return r, fmt.Errorf("ssh's %s needs a value", words[0])
		case len(rest) == 1:
			words = words[1:]
			r.options = append(r.options, words[0])
		}
	}
	if len(r.hosts) == 0 {
		return r, errors.New("an ssh pool needs its hosts after --, " + example)
	}
	return r, nil
}

// command runs a script in sh. It has no single quote, ! or line break, so any login shell passes it on.
// The user's options come first, because ssh takes the first value that it is given.
func (r reach) command(host, script string) []string {
	return slices.Concat([]string{"ssh"}, r.options,
		[]string{"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15", host, "sh -c '" + script + "'"})
}
