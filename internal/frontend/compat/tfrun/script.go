package tfrun

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

// placeholders maps tfrun's to muster's. Each is also a variable, in capitals after TFMESOS_.
var placeholders = map[string]string{"ps_hosts": "{ps_hosts}", "worker_hosts": "{worker_hosts}", "job_name": "{role}", "task_index": "{rank}"}

func variableOf(placeholder string) string { return "TFMESOS_" + strings.ToUpper(placeholder) }

func variables() []string {
	env := []string{"TFMESOS_DISTRIBUTED=1", "PYTHONUNBUFFERED=1"}
	for _, name := range slices.Sorted(maps.Keys(placeholders)) {
		env = append(env, variableOf(name)+"="+placeholders[name])
	}
	return env
}

// quote also keeps muster from finding a placeholder of its own in the text.
func quote(s string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "{", "{''").Replace(s) + "'"
}

var (
	formatToken = lazy.Regexp(`\{\{|\}\}|\$?\{[^{}]*\}|[{}]`)
	numberWidth = lazy.Regexp(`^>?(0?\d{0,2})d?$`)
)

// expand returns a shell word whose value is the command line after Python's str.format. ${HOME}, on which that
// fails, is left to the shell.
func expand(line string) (string, error) {
	var word, literal strings.Builder
	done := 0
	for _, match := range formatToken().FindAllStringIndex(line, -1) {
		literal.WriteString(line[done:match[0]])
		token := line[match[0]:match[1]]
		done = match[1]
		name, format, _ := strings.Cut(strings.Trim(token, "${}"), ":")
		name = strings.TrimSuffix(name, "!s")
		width := numberWidth().FindStringSubmatch(format)
		switch {
		case token == "{{" || token == "}}":
			literal.WriteString(token[:1])
			continue
		case token[0] == '$' && placeholders[name] == "":
			literal.WriteString(token)
			continue
		case placeholders[name] == "" || format != "" && (name != "task_index" || width == nil):
			return "", fmt.Errorf("%s is not one of {ps_hosts}, {worker_hosts}, {job_name} and {task_index}%s. For a brace itself, write it twice",
				token, text.Suggest(name, slices.Sorted(maps.Keys(placeholders))))
		case token[0] == '$':
			literal.WriteString("$")
		}
		value := `"$` + variableOf(name) + `"`
		if format != "" {
			value = fmt.Sprintf(`"$(printf %%%sd %s)"`, width[1], value)
		}
		word.WriteString(quote(literal.String()) + value)
		literal.Reset()
	}
	return word.String() + quote(literal.String()+line[done:]), nil
}

// hooks are the shell commands of --extra_config.
type hooks struct{ initializer, finalizer string }

func readHooks(file string) (h hooks, _ error) {
	data, err := os.ReadFile(file)
	if err == nil {
		data, err = text.Decode(data)
	}
	var settings map[string]any
	if err == nil {
		err = text.CheckUTF8(file, data)
	}
	if err != nil {
		return h, fmt.Errorf("--extra_config: %w", err)
	}
	if err := json.Unmarshal(data, &settings); err != nil {
		fault := &text.LineError{File: file, Err: errors.New(`it must be a JSON object, such as {"initializer": "COMMAND"}`)}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			fault.Line, fault.Err = 1+bytes.Count(data[:max(0, syntax.Offset-1)], []byte("\n")), fmt.Errorf("it is not JSON: %w", err)
		}
		return h, fault
	}
	known := map[string]*string{"initializer": &h.initializer, "finalizer": &h.finalizer}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		command, isText := settings[key].(string)
		hint := text.Suggest(strings.TrimSpace(key), slices.Sorted(maps.Keys(known)))
		switch {
		case known[key] == nil && hint != "":
			return h, &text.LineError{File: file, Err: fmt.Errorf("%q is not a key that tfrun reads%s", key, hint)}
		case known[key] == nil || settings[key] == nil:
		case !isText:
			return h, &text.LineError{File: file, Err: fmt.Errorf("%q must be a shell command, in one string", key)}
		default:
			*known[key] = command
		}
	}
	return h, nil
}

// script is what each member runs. tfrun sets no TF_CONFIG, which would change what some programs do.
func script(line string, h hooks) (string, error) {
	command, err := expand(line)
	steps := []string{"unset TF_CONFIG"}
	if h.initializer != "" {
		steps = append(steps, "/bin/sh -c "+quote(h.initializer)+" || exit")
	}
	if h.finalizer == "" {
		return strings.Join(append(steps, "exec /bin/sh -c "+command), "; "), err
	}
	// The trap lets the finalizer run in a member that is being stopped, as a parameter server always is.
	steps = append(steps, "trap : TERM", "/bin/sh -c "+command, "status=$?", "/bin/sh -c "+quote(h.finalizer), "exit $((status ? status : $?))")
	return strings.Join(steps, "; "), err
}
