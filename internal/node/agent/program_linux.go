package agent

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	defaultSearchPath = "/usr/local/bin:/usr/bin:/bin"
	maxCachedPrograms = 1000
	// firstLineBytes is as much of a program as the kernel reads to find its interpreter.
	firstLineBytes = 256
)

// A program is a command's first word, with the task's PATH and folder.
type program struct{ name, searchPath, dir string }

type missingProgram struct{ error }

func isMissingProgram(err error) bool {
	_, missing := errors.AsType[missingProgram](err)
	return missing
}

// programCache saves a search of PATH, often on a network file system, for every task.
type programCache struct {
	mutex sync.Mutex
	files map[program]string
}

func newProgramCache() *programCache { return &programCache{files: map[program]string{}} }

func (c *programCache) lookUp(p program) (file string, known bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	file, known = c.files[p]
	return file, known
}

func (c *programCache) remember(p program, file string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.files) < maxCachedPrograms {
		c.files[p] = file
	}
}

func (c *programCache) forget(p program) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.files, p)
}

// find returns the program's file, which may be relative to its folder.
func (c *programCache) find(p program) (string, error) {
	if strings.Contains(p.name, "/") {
		return p.name, nil
	}
	if file, known := c.lookUp(p); known {
		return file, nil
	}
	for folder := range strings.SplitSeq(cmp.Or(p.searchPath, defaultSearchPath), ":") {
		file := cmp.Or(folder, ".") + "/" + p.name
		if !isExecutable(under(p.dir, file)) {
			continue
		}
		c.remember(p, file)
		return file, nil
	}
	hint := p.shellHint()
	if isFile(under(p.dir, p.name)) {
		hint = fmt.Sprintf("; did you mean ./%s?", p.name)
	}
	return "", missingProgram{fmt.Errorf("%q is not on the node's PATH%s", p.name, hint)}
}

func (p program) shellHint() string {
	if strings.ContainsAny(p.name, " |;=") {
		return "; a shell command needs --shell"
	}
	return ""
}

func isExecutable(path string) bool { return isFile(path) && checkExecute(path) == nil }

func isText(path string) bool { return !strings.Contains(readStart(path, firstLineBytes), "\x00") }

// explain finds what is behind the kernel's terse answer, which is the same for a missing folder, program or
// interpreter.
func (p program) explain(file string, err error) error {
	if _, fromKernel := errors.AsType[unix.Errno](err); !fromKernel {
		return err
	}
	if err := checkFolder(p.dir); err != nil {
		return err
	}
	path := under(p.dir, file)
	exists := isFile(path)
	switch {
	case errors.Is(err, unix.EACCES) && exists:
		return fmt.Errorf("%q is not executable: use chmod +x", file)
	case !errors.Is(err, unix.ENOENT):
		return fmt.Errorf("%q: %w", file, err)
	case !exists:
		return missingProgram{fmt.Errorf("%q does not exist on the node%s", file, p.shellHint())}
	}
	firstLine, _, _ := strings.Cut(readStart(path, firstLineBytes), "\n")
	interpreter, isScript := strings.CutPrefix(firstLine, "#!")
	switch {
	case !isScript:
		return fmt.Errorf("%q needs a loader that the node lacks", file)
	case strings.HasSuffix(firstLine, "\r"):
		return fmt.Errorf("%q has Windows line ends: convert it with dos2unix", file)
	}
	interpreter = strings.TrimSpace(interpreter)
	return missingProgram{fmt.Errorf("the interpreter of %q, %s, does not exist on the node", file, interpreter)}
}
