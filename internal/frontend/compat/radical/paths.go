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

var schemes = map[string]base{
	"task": taskSandbox, "unit": taskSandbox, "pilot": pilotSandbox, "staging": "RP_PILOT_STAGING",
	"session": "RP_SESSION_SANDBOX", "resource": "RP_RESOURCE_SANDBOX", "client": clientFolder, "endpoint": "", "file": "",
}

type location struct {
	base base
	path string
}

var (
	url = lazy.Regexp(`^([a-z][a-z0-9+]*)://([^/]*)(.*)$`)
	// oldSandbox is that of any pilot of the recorded session.
	oldSandbox = lazy.Regexp(`(?:/+[\w.@+-]+)*?/+(?:radical\.pilot\.sandbox/+[\w.@+-]+?|r[a-z]\.session\.[\w.@+-]+?)(?:-|/+)pilot\.\d+\b`)
)

// locate reads a path or a URL of a description's. A bare relative one starts at the base.
func (s *Session) locate(d *description, field, written string, relativeTo base) location {
	at := location{relativeTo, written}
	if match := url().FindStringSubmatch(written); match != nil {
		var known bool
		if at.base, known = schemes[match[1]]; !known || match[2] != "" && (match[1] != "file" || match[2] != "localhost") {
			d.refuse(field, "muster cannot reach %s: give a path, or a scheme such as client:/// or pilot:///", text.Shorten(written, 100))
		}
		if at.path = match[3]; at.base != "" {
			at.path = strings.TrimLeft(at.path, "/")
		}
	}
	if span := oldSandbox().FindStringIndex(at.path); span != nil && span[0] == 0 {
		return location{pilotSandbox, strings.TrimLeft(at.path[span[1]:], "/")}
	}
	switch at.path = s.rules.Text(at.path); {
	case strings.HasPrefix(at.path, "/"):
		at.base = ""
	case strings.HasPrefix(at.path, "~/"):
		at = location{"HOME", at.path[2:]}
	case at.base == clientFolder:
		at = location{"", s.client + "/" + strings.TrimPrefix(at.path, "./")}
	}
	return at
}

func (l location) word() string { return l.quoted(false) }

// quoted leaves the stars of a pattern to the shell.
func (l location) quoted(pattern bool) string {
	var out placeholder.ShellWriter
	if l.base != "" {
		out.Variable(string(l.base))
		out.Code("/")
	}
	for i, part := range strings.Split(l.path, "*") {
		if i > 0 && pattern {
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

// shell moves shell text to this site.
func (s *Session) shell(code string) string {
	var out placeholder.ShellWriter
	done := 0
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

func (*Session) need(list map[string]string, what string, d *description) {
	if _, known := list[what]; !known {
		list[what] = d.file
	}
}

func (s *Session) noteProgram(command string, d *description) {
	// A relative path is in the sandbox.
	if program := placeholder.Program(command); program != "" && (filepath.IsAbs(program) || !strings.Contains(program, "/")) {
		s.need(s.Programs, program, d)
	}
}

func (s *Session) noteInput(source location, d *description) {
	if source.base != "" {
		return
	}
	path := filepath.Clean(source.path)
	for above := path; above != filepath.Dir(above); above = filepath.Dir(above) {
		if s.made[above] {
			return
		}
	}
	s.need(s.Files, path, d)
}
