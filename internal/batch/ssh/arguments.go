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
	// valueOptions are ssh's options that take a value, and plainOptions are the others that make sense for a pilot.
	valueOptions = "BbcEFIiJlmoPpS"
	plainOptions = "46AaCKkqvXxYy"
	example      = "as in `-- -i ~/.ssh/lab node1 me@node2`"
)

var destination = lazy.Regexp(`^(ssh://)?([\w.@-]+@)?[\w\[][\w.:%\]-]*$`)

// arguments are what a pool says after --.
type arguments struct{ options, hosts []string }

func readArguments(pool *pb.PoolSpec) (args arguments, _ error) {
	words := text.Strings(pool.GetNativeArguments())
	for i := 0; i < len(words); i++ {
		word := words[i]
		if !strings.HasPrefix(word, "-") {
			if err := args.addHosts(word); err != nil {
				return args, err
			}
			continue
		}
		args.options = append(args.options, word)
		valueFollows, err := checkOption(word)
		if err != nil {
			return args, err
		}
		if valueFollows {
			i++
			if i == len(words) {
				return args, fmt.Errorf("ssh's %s needs a value", word)
			}
			args.options = append(args.options, words[i])
		}
	}
	if len(args.hosts) == 0 {
		return args, errors.New("an ssh pool needs its hosts after --, " + example)
	}
	return args, nil
}

func (a *arguments) addHosts(list string) error {
	for host := range strings.SplitSeq(list, ",") {
		if !destination().MatchString(host) || host[0] == '-' {
			return fmt.Errorf("%q is not a host: after -- come ssh's options and the hosts, %s", host, example)
		}
		if !slices.Contains(a.hosts, host) {
			a.hosts = append(a.hosts, host)
		}
	}
	return nil
}

// checkOption reads a word such as -Ci or -p22: plain letters, and then perhaps one that takes a value.
func checkOption(word string) (valueFollows bool, _ error) {
	rest := strings.TrimLeft(word[1:], plainOptions)
	isUnknown := rest != "" && !strings.Contains(valueOptions, rest[:1])
	if word == "-" || isUnknown {
		return false, fmt.Errorf("ssh's %s cannot be given to a pool", word)
	}
	return len(rest) == 1, nil
}

// command runs a script in sh. The script has no single quote, ! or line break, so any login shell passes it on.
// The user's options come first, because ssh takes the first value that it is given.
func (a arguments) command(host, script string) []string {
	own := []string{"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15"}
	return slices.Concat([]string{"ssh"}, a.options, own, []string{host, "sh -c '" + script + "'"})
}
