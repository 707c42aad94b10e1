package placeholder

import (
	"cmp"
	"strings"
)

// A part is what a placeholder takes of a path. It is written after the name, as in {/.} and {reads/.}. The spellings
// and the results are GNU parallel's, which differ from those of package path for dot files and trailing slashes.
type part string

const (
	wholeValue   part = ""
	noExtension  part = "."
	baseName     part = "/"
	folderName   part = "//"
	bareBaseName part = "/."
)

// cutPart splits what stands in braces into a name and the part that follows it.
func cutPart(written string) (name string, _ part) {
	for _, p := range []part{bareBaseName, folderName, baseName, noExtension} {
		if name, found := strings.CutSuffix(written, string(p)); found {
			return name, p
		}
	}
	return written, wholeValue
}

// of leaves an empty value as it is, since its folder would be the current one.
func (p part) of(value string) string {
	if p == wholeValue || isBlank(value) {
		return value
	}
	switch p {
	case noExtension:
		return withoutExtension(value)
	case baseName:
		return withoutFolder(value)
	case bareBaseName:
		return withoutExtension(withoutFolder(value))
	}
	return folderOf(value)
}

func withoutExtension(path string) string {
	if last := strings.LastIndexAny(path, "./"); last >= 0 && path[last] == '.' {
		return path[:last]
	}
	return path
}

// withoutFolder, like GNU parallel, looks only at the first line that has a slash.
func withoutFolder(path string) string {
	start := 0
	for line := range strings.Lines(path) {
		if last := strings.LastIndexByte(line, '/'); last >= 0 {
			return path[:start] + path[start+last+1:]
		}
		start += len(line)
	}
	return path
}

func folderOf(path string) string {
	trimmed := cmp.Or(strings.TrimRight(path, "/"), "/")
	last := strings.LastIndexByte(trimmed, '/')
	if last < 0 {
		return "."
	}
	return cmp.Or(strings.TrimRight(trimmed[:last], "/"), "/")
}

// hiddenSlash stands in for a slash in braces. No text of a job holds a NUL.
const hiddenSlash = "\x00"

// HideSlashes makes a path with placeholders fit for package path, which would split {/} and clean {//}.
func HideSlashes(path string) string {
	return braces().ReplaceAllStringFunc(path, func(found string) string {
		return strings.ReplaceAll(found, "/", hiddenSlash)
	})
}

// RestoreSlashes undoes HideSlashes.
func RestoreSlashes(path string) string { return strings.ReplaceAll(path, hiddenSlash, "/") }
