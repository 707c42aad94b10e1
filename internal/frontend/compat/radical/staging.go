package radical

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

type directive struct {
	source, target, action string
	optional               bool
}

var (
	directiveKeys = []string{"source", "target", "action", "flags", "priority", "uid"}
	// actions has each one's name in the library. The client shares its files with the nodes, so a transfer is a copy.
	actions = map[string]string{"Transfer": "copy", "Tarball": "copy", "Copy": "copy", "Link": "link", "Move": "move", "Download": "download"}
)

func readShortDirective(written string) directive {
	for _, arrow := range []string{">>", ">", "<<", "<"} {
		if left, right, found := strings.Cut(written, arrow); found && arrow[0] == '>' {
			return directive{source: strings.TrimSpace(left), target: strings.TrimSpace(right)}
		} else if found {
			return directive{source: strings.TrimSpace(right), target: strings.TrimSpace(left)}
		}
	}
	return directive{source: strings.TrimSpace(written)}
}

func (d *description) directive(field string, entry any) (read directive) {
	const nonFatal = 4
	object, isObject := entry.(map[string]any)
	if !isObject {
		return readShortDirective(d.word(field, entry))
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(directiveKeys, key) {
			d.refuse(field, "%q is not a key of a directive%s", text.Shorten(key, 40), text.Suggest(key, directiveKeys))
		}
	}
	read = directive{source: d.word(field, object["source"]), target: d.word(field, object["target"]), action: d.word(field, object["action"])}
	for _, flag := range asList(object["flags"]) {
		number, _ := flag.(json.Number)
		bits, _ := number.Int64()
		read.optional = read.optional || flag == "SkipFailed" || bits&nonFatal != 0
	}
	return read
}

// stageAll writes a call of the library for each directive. own is the sandbox of the description's task or pilot.
func (s *Session) stageAll(out *script, d *description, field string, own base) {
	for _, entry := range asList(d.fields[field]) {
		read := d.directive(field, entry)
		action, known := actions[read.action]
		if read.action == "" {
			read.action, action = "Transfer", actions["Transfer"]
		} else if !known {
			d.refuse(field, "the action %q is not one of %v", text.Shorten(read.action, 40), slices.Sorted(maps.Keys(actions)))
		}
		if read.source == "" {
			d.refuse(field, "a directive has no source")
		}
		out.line("%s%s", s.stage(d, field, own, read, action), map[bool]string{false: " || exit 1"}[read.optional])
	}
}

func (s *Session) stage(d *description, field string, own base, read directive, action string) string {
	from, to, isInput := own, own, field == "input_staging"
	if crosses := read.action == "Transfer" || read.action == "Tarball"; crosses && isInput {
		from = clientFolder
	} else if crosses {
		to = clientFolder
	}
	isPattern := strings.Contains(read.source, "*")
	if read.target == "" && !isPattern {
		read.target = path.Base(read.source)
	}
	target := s.locate(d, field, read.target, to)
	if action == "download" {
		s.need(s.Programs, "curl", d)
		return fmt.Sprintf("rp_download %s %s", text.ShellJoin(s.rules.Text(read.source)), target.word())
	}
	source := s.locate(d, field, read.source, from)
	if isInput && !read.optional && !isPattern {
		s.noteInput(source, d)
	}
	if isPattern {
		target.path = strings.TrimSuffix(strings.TrimSuffix(target.path, path.Base(read.source)), "/") + "/"
	}
	if made := filepath.Clean(target.path); target.base == "" && made != s.client {
		s.made[made] = true
	}
	return fmt.Sprintf("rp_stage %s %s %s", action, target.word(), source.quoted(true))
}
