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

	"github.com/muster-hpc/muster/internal/base/text"
)

// hooks are the shell commands of --extra_config.
type hooks struct{ initializer, finalizer string }

func readHooks(file string) (hooks, error) {
	settings, err := readObject(file)
	if err != nil {
		return hooks{}, err
	}
	var h hooks
	known := map[string]*string{"initializer": &h.initializer, "finalizer": &h.finalizer}
	fault := func(format string, arguments ...any) error {
		return &text.LineError{File: file, Err: fmt.Errorf(format, arguments...)}
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if known[key] == nil {
			// Other keys are passed over, unless they look like a typing error.
			if hint := text.Suggest(strings.TrimSpace(key), slices.Sorted(maps.Keys(known))); hint != "" {
				return hooks{}, fault("%q is not a key that tfrun reads%s", key, hint)
			}
			continue
		}
		command, isText := settings[key].(string)
		if !isText && settings[key] != nil {
			return hooks{}, fault("%q must be a shell command, in one string", key)
		}
		*known[key] = command
	}
	return h, nil
}

func readObject(file string) (object map[string]any, _ error) {
	data, err := readText(file)
	if err != nil {
		return nil, fmt.Errorf("--extra_config: %w", err)
	}
	err = json.Unmarshal(data, &object)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:max(0, syntax.Offset-1)], []byte("\n"))
		return nil, &text.LineError{File: file, Line: line, Err: fmt.Errorf("it is not JSON: %w", err)}
	}
	if err != nil {
		err := errors.New(`it must be a JSON object, such as {"initializer": "COMMAND"}`)
		return nil, &text.LineError{File: file, Err: err}
	}
	return object, nil
}

func readText(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	data, err = text.Decode(data)
	if err != nil {
		return nil, err
	}
	return data, text.CheckUTF8(file, data)
}
