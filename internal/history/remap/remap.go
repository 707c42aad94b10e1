// Package remap replaces one site's paths and names by another's.
package remap

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// Rules are those of --map.
type Rules struct {
	// rules has the longest OLD first.
	rules []*rule
}

type rule struct {
	old, replacement string
	used             bool
}

// Add reads OLD=NEW. It takes the place of an earlier rule with the same OLD.
func (r *Rules) Add(written string) error {
	old, replacement, found := strings.Cut(written, "=")
	old = strings.TrimRight(old, "/")
	if !found || old == "" {
		return fmt.Errorf("%q must be written OLD=NEW", written)
	}
	replacement, err := resolve(old, replacement)
	if err != nil {
		return err
	}
	r.rules = slices.DeleteFunc(r.rules, func(other *rule) bool { return other.old == old })
	r.rules = append(r.rules, &rule{old: old, replacement: replacement})
	slices.SortStableFunc(r.rules, func(a, b *rule) int { return len(b.old) - len(a.old) })
	return nil
}

// resolve makes a replacement absolute if it stands for a path, since tasks run in other folders.
func resolve(old, replacement string) (string, error) {
	if replacement == "" {
		return "", nil
	}
	first, rest, _ := strings.Cut(replacement, "/")
	if first == "~" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		return filepath.Abs(filepath.Join(home, rest))
	}
	isRelativePath := first == "." || first == ".."
	isPath := isRelativePath || filepath.IsAbs(replacement) || filepath.IsAbs(old)
	if !isPath {
		return replacement, nil
	}
	return filepath.Abs(replacement)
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

// inName reports whether a byte can be part of a file's or a program's name.
func inName(b byte) bool {
	c := rune(b)
	return c > unicode.MaxASCII || unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("_.-+", c)
}

// startsName is false in the middle of a name or a path, and after a variable or a ~.
func startsName(s string, i int) bool {
	if i == 0 {
		return true
	}
	before := s[i-1]
	if before == '/' {
		return s[i] == '/'
	}
	return !inName(before) && !strings.ContainsRune("$}~", rune(before))
}

// endsName reports whether no name goes on past the first i bytes.
func endsName(s string, i int) bool { return i == len(s) || !inName(s[i-1]) || !inName(s[i]) }

// matchAt takes only whole names: /data is not in /database, /other/data or $HOME/data.
func (r *Rules) matchAt(s string, i int) *rule {
	for _, rule := range r.rules {
		if !strings.HasPrefix(s[i:], rule.old) {
			continue
		}
		if startsName(s, i) && endsName(s, i+len(rule.old)) {
			return rule
		}
	}
	return nil
}

// replace gives keep the parts of a text that stay, and put the replacements, in order.
func (r *Rules) replace(s string, keep, put func(string)) {
	if len(r.rules) == 0 {
		keep(s)
		return
	}
	done := 0
	for i := 0; i < len(s); {
		rule := r.matchAt(s, i)
		if rule == nil {
			i++
			continue
		}
		rule.used = true
		keep(s[done:i])
		put(rule.replacement)
		i += len(rule.old)
		done = i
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
