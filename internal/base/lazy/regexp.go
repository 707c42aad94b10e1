// Package lazy puts off work that would slow each start of the binary. A `muster run` starts it three times.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles its pattern when it is first wanted.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
