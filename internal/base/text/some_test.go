package text

import (
	"strings"
	"testing"
)

func TestSomeSaysHowManyItLeavesOut(t *testing.T) {
	for letters, want := range map[string]string{
		"abcdefgh":   "a, b, c, d, e, f, g, h",
		"abcdefghij": "a, b, c, d, e, f, g, h and 2 more",
	} {
		if got := Some(strings.Split(letters, "")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
