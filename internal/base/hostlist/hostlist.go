// Package hostlist reads the lists of hosts that Slurm writes.
package hostlist

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

// mostHosts bounds what a list may stand for.
const mostHosts = 1 << 20

var hostPattern = lazy.Regexp(`(?:[^,\[\]]|\[[^\]]*\])+`)

// Expand reads a list such as r[1-2]n[08-10,12],login.
func Expand(list string) (hosts []string) {
	for _, pattern := range hostPattern().FindAllString(list, -1) {
		hosts = appendHosts(hosts, "", pattern)
	}
	return hosts
}

func appendHosts(hosts []string, done, pattern string) []string {
	prefix, rest, hasRanges := strings.Cut(pattern, "[")
	if !hasRanges {
		return append(hosts, done+pattern)
	}
	ranges, rest, _ := strings.Cut(rest, "]")
	for span := range strings.SplitSeq(ranges, ",") {
		ends := strings.Split(span, "-")
		first, _ := strconv.Atoi(ends[0])
		last, _ := strconv.Atoi(ends[len(ends)-1])
		for n := first; n <= last && len(hosts) < mostHosts; n++ {
			hosts = appendHosts(hosts, fmt.Sprintf("%s%s%0*d", done, prefix, len(ends[0]), n), rest)
		}
	}
	return hosts
}
