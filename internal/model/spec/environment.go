package spec

import (
	"os"
	"slices"
	"strings"
)

// cleanPath is what a job with --clean-env has, and cleanVariables are the only others that it inherits.
const cleanPath = "PATH=/usr/local/bin:/usr/bin:/bin"

var cleanVariables = []string{"HOME", "USER", "LOGNAME"}

// CleanEnvironment is what --clean-env keeps of this process's.
func CleanEnvironment() [][]byte {
	environment := [][]byte{[]byte(cleanPath)}
	for _, name := range cleanVariables {
		if value, isSet := os.LookupEnv(name); isSet {
			environment = append(environment, []byte(name+"="+value))
		}
	}
	return environment
}

// IsClean reports whether an environment is one that --clean-env gives.
func IsClean(environment [][]byte) bool {
	if len(environment) == 0 || string(environment[0]) != cleanPath {
		return false
	}
	for _, variable := range environment[1:] {
		name, _, _ := strings.Cut(string(variable), "=")
		if !slices.Contains(cleanVariables, name) {
			return false
		}
	}
	return true
}
