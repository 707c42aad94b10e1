package classad

import "strings"

// compareVersions orders as the C library's strverscmp does: digits compare as numbers, or after a leading zero as
// fractions.
func compareVersions(a, b string) int {
	if a == b {
		return 0
	}
	common := 0
	for common < min(len(a), len(b)) && a[common] == b[common] {
		common++
	}
	byBytes := byteAt(a, common) - byteAt(b, common)
	numberStart := len(strings.TrimRight(a[:common], "0123456789"))
	digitsA, zerosA := measureNumber(a[numberStart:])
	digitsB, zerosB := measureNumber(b[numberStart:])
	switch {
	case digitsA == 0 || digitsB == 0:
		return byBytes
	case zerosA != zerosB:
		return zerosB - zerosA
	case zerosA == 0 && digitsA != digitsB:
		return digitsA - digitsB
	}
	return byBytes
}

func byteAt(s string, i int) int {
	if i < len(s) {
		return int(s[i])
	}
	return 0
}

func measureNumber(s string) (digits, leadingZeros int) {
	digits = span(s, isDigit)
	return digits, min(digits-1, span(s, func(c byte) bool { return c == '0' }))
}

func versionIs(op operator) func(call) Value {
	order := ordering(compareVersions)
	return func(c call) Value { return op.apply(order(c), Int(0)) }
}

func versionInRange(c call) Value {
	version, lowest, highest := toString(c.args[0]), toString(c.args[1]), toString(c.args[2])
	switch {
	case anyIs(undefinedKind, lowest, highest):
		return undefined
	case !allAre(stringKind, version, lowest, highest):
		return errorValue
	}
	return Bool(compareVersions(lowest.text, version.text) <= 0 && compareVersions(version.text, highest.text) <= 0)
}
