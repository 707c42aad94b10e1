package radical

import (
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// A base is the variable that holds the start of a path, or "" for an absolute path.
type base string

const (
	taskSandbox  base = "RP_TASK_SANDBOX"
	pilotSandbox base = "RP_PILOT_SANDBOX"
	// clientFolder is known beforehand, and is no variable.
	clientFolder base = "client"
)

// schemes has the base for each scheme of a URL.
var schemes = map[string]base{
	"task":     taskSandbox,
	"unit":     taskSandbox,
	"pilot":    pilotSandbox,
	"staging":  "RP_PILOT_STAGING",
	"session":  "RP_SESSION_SANDBOX",
	"resource": "RP_RESOURCE_SANDBOX",
	"client":   clientFolder,
	"endpoint": "",
	"file":     "",
}

// A location is a path that may be known only when the script runs.
type location struct {
	base base
	path string
}

var (
	urlParts = lazy.Regexp(`^([a-z][a-z0-9+]*)://([^/]*)(.*)$`)
	// oldSandbox is the path of a pilot's sandbox in the recorded session: any folders, the session's, and the pilot's.
	oldSandbox = lazy.Regexp(`(?:/+[\w.@+-]+)*?/+` +
		`(?:radical\.pilot\.sandbox/+[\w.@+-]+?|r[a-z]\.session\.[\w.@+-]+?)` +
		`(?:-|/+)pilot\.\d+\b`)
)

// locate reads a path or a URL of a description's. A bare relative one starts at the base.
func (s *Session) locate(d *description, field, written string, relativeTo base) location {
	at := location{relativeTo, written}
	if match := urlParts().FindStringSubmatch(written); match != nil {
		scheme, host, path := match[1], match[2], match[3]
		start, known := schemes[scheme]
		isHere := host == "" || scheme == "file" && host == "localhost"
		if !known || !isHere {
			d.refuse(field, "muster cannot reach %s: give a path, or a scheme such as client:/// or pilot:///",
				text.Shorten(written, 100))
		}
		if start != "" {
			path = strings.TrimLeft(path, "/")
		}
		at = location{start, path}
	}
	if span := oldSandbox().FindStringIndex(at.path); span != nil && span[0] == 0 {
		return location{pilotSandbox, strings.TrimLeft(at.path[span[1]:], "/")}
	}
	at.path = s.rules.Text(at.path)
	switch {
	case strings.HasPrefix(at.path, "/"):
		at.base = ""
	case strings.HasPrefix(at.path, "~/"):
		at = location{"HOME", at.path[2:]}
	case at.base == clientFolder:
		at = location{"", s.clientDir + "/" + strings.TrimPrefix(at.path, "./")}
	}
	return at
}

// word is the location as one shell word.
func (l location) word() string { return l.quoted(false) }

// pattern is like word, but leaves the stars to the shell.
func (l location) pattern() string { return l.quoted(true) }

func (l location) quoted(isPattern bool) string {
	var out placeholder.ShellWriter
	if l.base != "" {
		out.Variable(string(l.base))
		out.Code("/")
	}
	for i, part := range strings.Split(l.path, "*") {
		if i > 0 && isPattern {
			out.Code("*")
		} else if i > 0 {
			out.Value("*")
		}
		if part != "" || l.path == "" {
			out.Value(part)
		}
	}
	return out.String()
}

// moveShell applies --map to shell text, and puts this replay's sandbox in the place of the recorded one.
func (s *Session) moveShell(code string) string {
	var out placeholder.ShellWriter
	done := 0
	// Most texts are spared the slow pattern.
	if strings.Contains(code, "pilot.") {
		for _, span := range oldSandbox().FindAllStringIndex(code, -1) {
			// What led up to it, such as $SCRATCH or ~, goes with it.
			s.rules.Script(&out, leadIn().ReplaceAllString(code[done:span[0]], ""))
			out.Variable(string(pilotSandbox))
			done = span[1]
		}
	}
	s.rules.Script(&out, code[done:])
	return out.String()
}

var leadIn = lazy.Regexp(`(~|\$\w+|\$\{\w+\})$`)

// addNeed keeps the first description that needs a program or a file.
func addNeed(list map[string]string, what string, d *description) {
	if _, known := list[what]; !known {
		list[what] = d.file
	}
}

func (s *Session) noteProgram(command string, d *description) {
	program := placeholder.Program(command)
	inSandbox := !filepath.IsAbs(program) && strings.Contains(program, "/")
	if program != "" && !inSandbox {
		addNeed(s.Programs, program, d)
	}
}

func (s *Session) noteOutput(target location) {
	if path := filepath.Clean(target.path); target.base == "" && path != s.clientDir {
		s.stagedOut[path] = true
	}
}

// noteInput lists a file that this site must have, unless it is in a sandbox or an earlier step makes it.
func (s *Session) noteInput(source location, d *description) {
	if source.base != "" {
		return
	}
	path := filepath.Clean(source.path)
	for above := path; above != filepath.Dir(above); above = filepath.Dir(above) {
		if s.stagedOut[above] {
			return
		}
	}
	addNeed(s.Files, path, d)
}
