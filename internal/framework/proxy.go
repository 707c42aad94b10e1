package framework

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// gRPC, on which TensorFlow, JAX and Spark Connect run, sends every connection to a web proxy if one is set. That would
// not know the members, and they would wait for each other for ever.

var proxyVariables = []string{"http_proxy", "https_proxy", "grpc_proxy", "all_proxy"}

// BypassProxy adds a gang's addresses to the hosts that a process with these variables reaches directly. It changes
// nothing if they name no proxy.
func BypassProxy(env []string, roster *gang.Roster) []string {
	values := map[string]string{}
	hasProxy := false
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
		hasProxy = hasProxy || value != "" && slices.Contains(proxyVariables, strings.ToLower(name))
	}
	if !hasProxy {
		return env
	}
	// A program reads either spelling, so a new one must not hide the other's entries.
	lower, upper := values["no_proxy"], values["NO_PROXY"]
	lists := [][2]string{{"no_proxy", cmp.Or(lower, upper)}, {"NO_PROXY", cmp.Or(upper, lower)}}
	// gRPC prefers a variable of its own, and does not know * for all hosts.
	if own, isSet := values["no_grpc_proxy"]; isSet || cmp.Or(lower, upper) == "*" {
		lists = append(lists, [2]string{"no_grpc_proxy", strings.Trim(own, "*")})
	}
	for _, list := range lists {
		name, hosts := list[0], list[1]
		variable := name + "=" + withAddresses(hosts, roster)
		// A gang of many thousands is too large for one variable, and must still start.
		if len(variable) < spec.MaxValueBytes {
			env = slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") })
			env = append(env, variable)
		}
	}
	return env
}

func withAddresses(hosts string, roster *gang.Roster) string {
	// The star means all hosts only where it stands alone.
	if hosts == "*" {
		return hosts
	}
	entries := strings.FieldsFunc(hosts, func(r rune) bool { return r == ',' })
	isListed := map[string]bool{}
	for _, entry := range entries {
		isListed[entry] = true
	}
	for _, peer := range roster.Peers {
		if !isListed[peer.Address] {
			isListed[peer.Address] = true
			entries = append(entries, peer.Address)
		}
	}
	return strings.Join(entries, ",")
}
