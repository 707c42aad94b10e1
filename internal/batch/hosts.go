package batch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

var hostName = lazy.Regexp(`^\w[\w.:-]*$`)

// IsHostName reports whether a word is safe to give a command as a host.
func IsHostName(word string) bool { return hostName().MatchString(word) }

// ReadHosts is ReadHostLines with each host once.
func ReadHosts(variable string) ([]string, error) {
	lines, err := ReadHostLines(variable)
	seen := map[string]bool{}
	return slices.DeleteFunc(lines, func(host string) (again bool) {
		again, seen[host] = seen[host], true
		return again
	}), err
}

// ReadHostLines reads the file that a variable names, which has a host on each line.
func ReadHostLines(variable string) (hosts []string, _ error) {
	file := os.Getenv(variable)
	data, err := os.ReadFile(file)
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n") {
		line, _, _ = strings.Cut(line, "#")
		switch host := strings.TrimSpace(line); {
		case host == "":
		case IsHostName(host):
			hosts = append(hosts, host)
		default:
			return nil, &text.LineError{File: file, Line: i + 1, Err: fmt.Errorf("%q is not a host's name", text.Shorten(host, 60))}
		}
	}
	if len(hosts) == 0 {
		return nil, &text.LineError{File: file, Err: errors.New("it names no host")}
	}
	return hosts, nil
}

// OnHost runs words on a host, through ssh unless it is this one.
func OnHost(host string, words []string) Launcher {
	if IsThisHost(host) {
		return Directly(words)
	}
	words = []string{"ssh", "-T", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", host, "exec " + text.ShellJoin(words...)}
	return Launcher{Words: words, Env: os.Environ(), Host: host, Unwatched: true}
}
