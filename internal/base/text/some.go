package text

import "strings"

// mostNamed is how many items Some lists.
const mostNamed = 8

// Some lists the first few names, and says how many it leaves out.
func Some(names []string) string {
	if len(names) <= mostNamed {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:mostNamed], ", ") + " and " + Number(len(names)-mostNamed) + " more"
}
