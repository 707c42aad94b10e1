package radical

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// A directive is one entry of input_staging or output_staging.
type directive struct {
	source, target, action string
	// optional is set if the task goes on when it fails.
	optional bool
}

var directiveKeys = []string{"source", "target", "action", "flags", "priority", "uid"}

// actions has each one's name in the library. The client shares its files with the nodes, so a transfer is a copy.
var actions = map[string]string{
	"Transfer": "copy",
	"Tarball":  "copy",
	"Copy":     "copy",
	"Link":     "link",
	"Move":     "move",
	"Download": "download",
}

const defaultAction = "Transfer"

// readShortDirective reads SOURCE, SOURCE > TARGET or TARGET < SOURCE. An arrow may be doubled.
func readShortDirective(written string) directive {
	for _, arrow := range []string{">>", ">", "<<", "<"} {
		source, target, found := strings.Cut(written, arrow)
		if !found {
			continue
		}
		if arrow[0] == '<' {
			source, target = target, source
		}
		return directive{source: strings.TrimSpace(source), target: strings.TrimSpace(target), action: defaultAction}
	}
	return directive{source: strings.TrimSpace(written), action: defaultAction}
}

func (d *description) directive(field string, entry any) directive {
	object, isObject := entry.(map[string]any)
	if !isObject {
		return readShortDirective(d.word(field, entry))
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(directiveKeys, key) {
			d.refuse(field, "%q is not a key of a directive%s", text.Shorten(key, 40), text.Suggest(key, directiveKeys))
		}
	}
	return directive{
		source:   d.word(field, object["source"]),
		target:   d.word(field, object["target"]),
		action:   cmp.Or(d.word(field, object["action"]), defaultAction),
		optional: slices.ContainsFunc(asList(object["flags"]), allowsFailure),
	}
}

// allowsFailure reads one of a directive's flags, which is a name or a set of bits.
func allowsFailure(flag any) bool {
	const nonFatal = 4
	number, _ := flag.(json.Number)
	bits, _ := number.Int64()
	return flag == "SkipFailed" || bits&nonFatal != 0
}

// stageAll writes a call of the library for each directive. own is the sandbox of the description's task or pilot.
func (s *Session) stageAll(out *script, d *description, field string, own base) {
	for _, entry := range asList(d.fields[field]) {
		step := d.directive(field, entry)
		if actions[step.action] == "" {
			known := slices.Sorted(maps.Keys(actions))
			d.refuse(field, "the action %q is not one of %v", text.Shorten(step.action, 40), known)
		}
		if step.source == "" {
			d.refuse(field, "a directive has no source")
		}
		call := s.stageCall(d, field, own, step)
		if !step.optional {
			call += " || exit 1"
		}
		out.line("%s", call)
	}
}

func (s *Session) stageCall(d *description, field string, own base, step directive) string {
	isInput := field == "input_staging"
	sourceBase, targetBase := own, own
	// Only these actions go between the client's folder and a sandbox.
	if step.action == "Transfer" || step.action == "Tarball" {
		if isInput {
			sourceBase = clientFolder
		} else {
			targetBase = clientFolder
		}
	}
	isPattern := strings.Contains(step.source, "*")
	if step.target == "" && !isPattern {
		step.target = path.Base(step.source)
	}
	target := s.locate(d, field, step.target, targetBase)
	if step.action == "Download" {
		addNeed(s.Programs, "curl", d)
		return fmt.Sprintf("rp_download %s %s", text.ShellJoin(s.rules.Text(step.source)), target.word())
	}
	source := s.locate(d, field, step.source, sourceBase)
	mustExist := isInput && !step.optional && !isPattern
	if mustExist {
		s.noteInput(source, d)
	}
	if isPattern {
		// The matches go into a folder, even if the target repeats the pattern.
		folder := strings.TrimSuffix(target.path, path.Base(step.source))
		target.path = strings.TrimSuffix(folder, "/") + "/"
	}
	s.noteOutput(target)
	return fmt.Sprintf("rp_stage %s %s %s", actions[step.action], target.word(), source.pattern())
}
