package kubernetes

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

// jsonValue matches a variable's value in --overrides.
var jsonValue = lazy.Regexp(`("value"\s*:\s*")((?:\\.|[^"\\])+)"`)

// hideValues puts placeholders for the values of variables, since `ps` shows kubectl's arguments to every user.
// restore puts the values back in the JSON that kubectl prints.
func hideValues(words []string) (public []string, restore *strings.Replacer) {
	var pairs []string
	placeholder := func(escaped string) string {
		mark := rand.Text()
		pairs = append(pairs, mark, escaped)
		return mark
	}
	public = slices.Clone(words)
	for i, word := range words {
		variable, attached := strings.CutPrefix(word, "--env=")
		_, value, _ := strings.Cut(variable, "=")
		isVariable := attached || i > 0 && words[i-1] == "--env"
		if isVariable && value != "" {
			quoted, _ := json.Marshal(value)
			public[i] = strings.TrimSuffix(word, value) + placeholder(string(quoted[1:len(quoted)-1]))
			continue
		}
		public[i] = jsonValue().ReplaceAllStringFunc(word, func(field string) string {
			parts := jsonValue().FindStringSubmatch(field)
			return parts[1] + placeholder(parts[2]) + `"`
		})
	}
	return public, strings.NewReplacer(pairs...)
}
