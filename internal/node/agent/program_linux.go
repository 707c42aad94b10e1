package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// A program is a command's first word, with the task's PATH and folder.
type program struct{ name, path, dir string }

type missingProgram struct{ error }

// programCache saves a search of PATH, often on a network file system, for every task.
type programCache map[program]string

func (c programCache) find(p program) (string, error) {
	const mostPrograms = 1000
	if strings.Contains(p.name, "/") {
		return p.name, nil
	}
	if file, known := c[p]; known {
		return file, nil
	}
	for folder := range strings.SplitSeq(cmp.Or(p.path, "/usr/local/bin:/usr/bin:/bin"), ":") {
		if file := cmp.Or(folder, ".") + "/" + p.name; isFile(under(p.dir, file)) && unix.Access(under(p.dir, file), unix.X_OK) == nil {
			if len(c) < mostPrograms {
				c[p] = file
			}
			return file, nil
		}
	}
	hint := ""
	if isFile(under(p.dir, p.name)) {
		hint = fmt.Sprintf("; did you mean ./%s?", p.name)
	}
	return "", missingProgram{fmt.Errorf("%q is not on the node's PATH%s", p.name, cmp.Or(hint, p.shellHint()))}
}

func (p program) shellHint() string {
	if strings.ContainsAny(p.name, " |;=") {
		return "; a shell command needs --shell"
	}
	return ""
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func head(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	buffer := make([]byte, 256)
	n, _ := file.Read(buffer)
	return buffer[:n]
}

func isText(path string) bool { return !bytes.Contains(head(path), []byte{0}) }

func checkFolder(dir string) error {
	if err := unix.Access(dir+"/.", unix.X_OK); err != nil {
		return fmt.Errorf("the folder %s cannot be entered on the node: %w", dir, err)
	}
	return nil
}

// explain finds what is behind the kernel's terse answer, which is the same for a missing folder, program or
// interpreter.
func (p program) explain(file string, err error) error {
	if _, fromKernel := errors.AsType[unix.Errno](err); !fromKernel {
		return err
	}
	if err := checkFolder(p.dir); err != nil {
		return err
	}
	exists := isFile(under(p.dir, file))
	switch {
	case errors.Is(err, unix.EACCES) && exists:
		return fmt.Errorf("%q is not executable: use chmod +x", file)
	case !errors.Is(err, unix.ENOENT):
		return fmt.Errorf("%q: %w", file, err)
	case !exists:
		return missingProgram{fmt.Errorf("%q does not exist on the node%s", file, p.shellHint())}
	}
	line, _, _ := strings.Cut(string(head(under(p.dir, file))), "\n")
	if interpreter, isScript := strings.CutPrefix(line, "#!"); isScript && strings.HasSuffix(line, "\r") {
		return fmt.Errorf("%q has Windows line ends: convert it with dos2unix", file)
	} else if isScript {
		return missingProgram{fmt.Errorf("the interpreter of %q, %s, does not exist on the node", file, strings.TrimSpace(interpreter))}
	}
	return fmt.Errorf("%q needs a loader that the node lacks", file)
}
