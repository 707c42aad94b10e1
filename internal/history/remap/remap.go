// Package remap replaces one site's paths and names by another's.
package remap

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// Rules are those of --map.
type Rules struct{ rules []*rule }

type rule struct {
	old, replacement string
	used             bool
}

// Add reads OLD=NEW. A NEW that stands for a path is made absolute, as tasks run in other folders.
func (r *Rules) Add(s string) (err error) {
	old, replacement, has := strings.Cut(s, "=")
	if !has || strings.Trim(old, "/") == "" {
		return fmt.Errorf("%q must be written OLD=NEW", s)
	}
	old = strings.TrimRight(old, "/")
	if rest, inHome := strings.CutPrefix(replacement+"/", "~/"); inHome {
		replacement, err = os.UserHomeDir()
		replacement = filepath.Join(replacement, rest)
	}
	relative := strings.HasPrefix(replacement+"/", "./") || strings.HasPrefix(replacement+"/", "../")
	if err == nil && replacement != "" && (relative || old[0] == '/' || replacement[0] == '/') {
		replacement, err = filepath.Abs(replacement)
	}
	r.rules = append(slices.DeleteFunc(r.rules, func(other *rule) bool { return other.old == old }), &rule{old: old, replacement: replacement})
	slices.SortStableFunc(r.rules, func(a, b *rule) int { return len(b.old) - len(a.old) })
	return err
}

// Unused lists each OLD that has matched nothing so far.
func (r *Rules) Unused() (list []string) {
	for _, rule := range r.rules {
		if !rule.used {
			list = append(list, rule.old)
		}
	}
	return list
}

func inName(b byte) bool {
	return b >= 0x80 || b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z' || b >= '0' && b <= '9' || strings.IndexByte("_.-+", b) >= 0
}

// matchAt takes only whole names: /data is not in /database, /other/data or $HOME/data.
func (r *Rules) matchAt(s string, i int) *rule {
	for _, rule := range r.rules {
		end := i + len(rule.old)
		switch {
		case !strings.HasPrefix(s[i:], rule.old):
		case end < len(s) && inName(s[end]) && inName(s[end-1]):
		case i > 0 && (inName(s[i-1]) || strings.IndexByte("$}~", s[i-1]) >= 0 || s[i-1] == '/' && s[i] != '/'):
		default:
			rule.used = true
			return rule
		}
	}
	return nil
}

func (r *Rules) replace(s string, keep, put func(string)) {
	done := 0
	for i := 0; i < len(s) && len(r.rules) > 0; i++ {
		if rule := r.matchAt(s, i); rule != nil {
			keep(s[done:i])
			put(rule.replacement)
			done = i + len(rule.old)
			i = done - 1
		}
	}
	keep(s[done:])
}

// Text replaces in one pass, the longest OLD first.
func (r *Rules) Text(s string) string {
	var out strings.Builder
	write := func(part string) { out.WriteString(part) }
	r.replace(s, write, write)
	return out.String()
}

// Script is Text for shell text. A path stays one word, whatever it holds, and any other NEW is shell text itself.
func (r *Rules) Script(out *placeholder.ShellWriter, s string) {
	r.replace(s, out.Code, func(replacement string) {
		if strings.HasPrefix(replacement, "/") {
			out.Value(replacement)
		} else {
			out.Code(replacement)
		}
	})
}

// Shell is Script for a whole script.
func (r *Rules) Shell(script string) string {
	var out placeholder.ShellWriter
	r.Script(&out, script)
	return out.String()
}
