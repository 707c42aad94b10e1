package harness

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
)

// Check ends the test on an error.
func (u *User) Check(err error) {
	u.T.Helper()
	if err != nil {
		u.T.Fatal(err)
	}
}

// Equal checks a value.
func (u *User) Equal(got, want any) {
	u.T.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		u.T.Fatalf("-want +got:\n%s", difference)
	}
}

// Contains checks that text holds each part.
func (u *User) Contains(text string, parts ...string) {
	u.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			u.T.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

// NotContains checks that text does not hold the part.
func (u *User) NotContains(text, part string) {
	u.T.Helper()
	if strings.Contains(text, part) {
		u.T.Fatalf("%q is in:\n%s", part, text)
	}
}

// Await polls until the condition holds.
func (u *User) Await(what string, condition func() bool) {
	u.T.Helper()
	began := time.Now()
	pause := time.Millisecond
	for !condition() {
		if time.Since(began) > u.Timeout {
			u.T.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
		pause = min(2*pause, 100*time.Millisecond)
	}
}

// Number reads a whole number.
func (u *User) Number(s string) int {
	u.T.Helper()
	n, err := strconv.Atoi(s)
	u.Check(err)
	return n
}

// SortedLines returns the lines that are not empty, sorted.
func SortedLines(s string) []string {
	return slices.Sorted(strings.FieldsFuncSeq(s, func(r rune) bool { return r == '\n' }))
}

// Numbers returns first to last, sorted as text like SortedLines.
func Numbers(first, last int) []string {
	var numbers []string
	for n := first; n <= last; n++ {
		numbers = append(numbers, strconv.Itoa(n))
	}
	slices.Sort(numbers)
	return numbers
}
