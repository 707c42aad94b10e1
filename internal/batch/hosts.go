package batch

import (
	"errors"
	"fmt"
	"os"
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
	var hosts []string
	for _, host := range lines {
		if !seen[host] {
			seen[host] = true
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

// ReadHostLines reads the file that a variable names, which has a host on each line.
func ReadHostLines(variable string) (hosts []string, _ error) {
	file := os.Getenv(variable)
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	data, err = text.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	for i, line := range strings.Split(string(data), "\n") {
		line, _, _ = strings.Cut(line, "#")
		host := strings.TrimSpace(line)
		if host == "" {
			continue
		}
		if !IsHostName(host) {
			err := fmt.Errorf("%q is not a host's name", text.Shorten(host, 60))
			return nil, &text.LineError{File: file, Line: i + 1, Err: err}
		}
		hosts = append(hosts, host)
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
	script := "exec " + text.ShellJoin(words...)
	words = []string{"ssh", "-T", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", host, script}
	return Launcher{Words: words, Env: os.Environ(), Host: host, Unwatched: true}
}

// Directly runs words on this host.
func Directly(words []string) Launcher {
	return Launcher{Words: words, Env: os.Environ(), Direct: true}
}

// IsThisHost accepts a name with or without its domain.
func IsThisHost(name string) bool {
	own, _ := os.Hostname()
	return name == "localhost" || SameHost(name, own)
}

// SameHost compares names of which one may lack its domain.
func SameHost(a, b string) bool {
	return a == b || strings.HasPrefix(a, b+".") || strings.HasPrefix(b, a+".")
}
