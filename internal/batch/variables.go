package batch

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/secret"
)

// secretsByName takes the values of secrets out of an option's lists of NAME=VALUE, since `ps` shows a command's
// arguments to every user. The command finds them in env.
func secretsByName(words []string, option string) (public, env []string) {
	public = slices.Clone(words)
	for i := 1; i < len(words); i++ {
		list, attached := strings.CutPrefix(words[i], option)
		if !attached && words[i-1] != option {
			continue
		}
		list = strings.TrimPrefix(list, "=")
		items := strings.Split(list, ",")
		for j, item := range items {
			name, _, hasValue := strings.Cut(item, "=")
			isSecret := hasValue && secret.Mask(item) != item
			// Each system has its own way to read quotes, so a quoted value stays.
			if isSecret && !strings.ContainsAny(item, `'"\`) {
				items[j] = strings.TrimSpace(name)
				env = append(env, strings.TrimLeft(item, " "))
			}
		}
		public[i] = strings.TrimSuffix(words[i], list) + strings.Join(items, ",")
	}
	return public, env
}
