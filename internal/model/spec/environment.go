package spec

import (
	"slices"
	"strings"
)

// CleanPath starts the environment of a job with --clean-env.
const CleanPath = "PATH=/usr/local/bin:/usr/bin:/bin"

// CleanVariables are the only others that it inherits.
var CleanVariables = []string{"HOME", "USER", "LOGNAME"}

// IsClean reports whether an environment is one that --clean-env gives.
func IsClean(environment [][]byte) bool {
	return len(environment) > 0 && string(environment[0]) == CleanPath && !slices.ContainsFunc(environment[1:], func(variable []byte) bool {
		name, _, _ := strings.Cut(string(variable), "=")
		return !slices.Contains(CleanVariables, name)
	})
}
