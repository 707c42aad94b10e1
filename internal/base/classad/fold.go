package classad

import "cmp"

// HTCondor knows the case of ASCII letters only, where package strings knows all of Unicode.

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

func upper(c byte) byte {
	if 'a' <= c && c <= 'z' {
		return c - 'a' + 'A'
	}
	return c
}

func mapBytes(s string, change func(byte) byte) string {
	out := []byte(s)
	for i, c := range out {
		out[i] = change(c)
	}
	return string(out)
}

func fold(s string) string { return mapBytes(s, lower) }

func equalFold(a, b string) bool { return len(a) == len(b) && compareFold(a, b) == 0 }

func compareFold(a, b string) int {
	for i := range min(len(a), len(b)) {
		if x, y := lower(a[i]), lower(b[i]); x != y {
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(len(a), len(b))
}
