package tfrun

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

// placeholders maps tfrun's to muster's. Each is also a variable, in capitals after TFMESOS_.
var placeholders = map[string]string{
	"ps_hosts":     "{ps_hosts}",
	"worker_hosts": "{worker_hosts}",
	"job_name":     "{role}",
	"task_index":   "{rank}",
}

func variableOf(placeholder string) string { return "TFMESOS_" + strings.ToUpper(placeholder) }

func variables() []string {
	env := []string{"TFMESOS_DISTRIBUTED=1", "PYTHONUNBUFFERED=1"}
	for _, name := range slices.Sorted(maps.Keys(placeholders)) {
		env = append(env, variableOf(name)+"="+placeholders[name])
	}
	return env
}

// quote makes one shell word. It also keeps muster from finding a placeholder of its own in the text.
func quote(s string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "{", "{''").Replace(s) + "'"
}

var (
	// formatToken is a doubled brace, a field with any $ before it, or a stray brace.
	formatToken = lazy.Regexp(`\{\{|\}\}|\$?\{[^{}]*\}|[{}]`)
	// numberWidth is a format such as 03d, which printf has too.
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
		if token == "{{" || token == "}}" {
			literal.WriteString(token[:1])
			continue
		}
		name, format, _ := strings.Cut(strings.Trim(token, "${}"), ":")
		name = strings.TrimSuffix(name, "!s")
		afterDollar := token[0] == '$'
		if afterDollar && placeholders[name] == "" {
			literal.WriteString(token)
			continue
		}
		value, ok := shellValue(name, format)
		if !ok {
			return "", fmt.Errorf("%s is not one of {ps_hosts}, {worker_hosts}, {job_name} and {task_index}%s. "+
				"For a brace itself, write it twice", token, text.Suggest(name, slices.Sorted(maps.Keys(placeholders))))
		}
		if afterDollar {
			literal.WriteString("$")
		}
		word.WriteString(quote(literal.String()) + value)
		literal.Reset()
	}
	return word.String() + quote(literal.String()+line[done:]), nil
}

// shellValue returns the shell text for a placeholder. Only task_index may have a format.
func shellValue(name, format string) (value string, ok bool) {
	if placeholders[name] == "" {
		return "", false
	}
	value = `"$` + variableOf(name) + `"`
	if format == "" {
		return value, true
	}
	width := numberWidth().FindStringSubmatch(format)
	if name != "task_index" || width == nil {
		return "", false
	}
	return fmt.Sprintf(`"$(printf %%%sd %s)"`, width[1], value), true
}

// script is what each member runs. tfrun sets no TF_CONFIG, which would change what some programs do.
func script(line string, h hooks) (string, error) {
	command, err := expand(line)
	if err != nil {
		return "", err
	}
	steps := []string{"unset TF_CONFIG"}
	if h.initializer != "" {
		steps = append(steps, "/bin/sh -c "+quote(h.initializer)+" || exit")
	}
	if h.finalizer == "" {
		return strings.Join(append(steps, "exec /bin/sh -c "+command), "; "), nil
	}
	// The trap lets the finalizer run in a member that is being stopped, as a parameter server always is.
	steps = append(steps,
		"trap : TERM",
		"/bin/sh -c "+command,
		"status=$?",
		"/bin/sh -c "+quote(h.finalizer),
		"exit $((status ? status : $?))")
	return strings.Join(steps, "; "), nil
}
