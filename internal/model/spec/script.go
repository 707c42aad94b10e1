package spec

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A batch script is an ordinary task, so records and replays need to know nothing of it. Its command is ScriptProgram,
// the script's name and its arguments. Its settings and its text are in variables, which `ps` does not show.

const (
	// ScriptProgram is a name of muster's own binary.
	ScriptProgram = "muster-sbatch"
	// MaxScriptBytes leaves room, however much of it has to be escaped, in what Linux allows a process's variables.
	MaxScriptBytes = 512 << 10

	// ScriptVariable has the settings. The same name with _1, _2 and so on has the text.
	ScriptVariable = "MUSTER_SBATCH"
	// scriptPieceBytes is a third of MaxValueBytes.
	scriptPieceBytes = 40 << 10
)

// ErrAliasTaken refuses a job whose alias another has.
var ErrAliasTaken = errors.New("the job's id is taken")

// Nothing in a script is a placeholder.
var (
	hideBraces    = strings.NewReplacer("%7B", "%7B.", "{", "%7B_")
	restoreBraces = strings.NewReplacer("%7B.", "%7B", "%7B_", "{")
)

// IsScript reports whether a process is a batch script.
func IsScript(t *pb.Template) bool {
	return len(t.Command) > 0 && string(t.Command[0]) == ScriptProgram
}

// SetScript makes a template run a script. words are its name and its arguments.
func SetScript(t *pb.Template, script *pb.Script, content []byte, words []string) {
	t.Command = [][]byte{[]byte(ScriptProgram)}
	for _, word := range words {
		t.Command = append(t.Command, []byte(hideBraces.Replace(word)))
	}
	// It has only numbers and bytes, so this cannot fail.
	settings, _ := prototext.Marshal(script)
	t.Env = [][]byte{[]byte(ScriptVariable + "=" + hideBraces.Replace(string(settings)))}
	for piece := range slices.Chunk(content, scriptPieceBytes) {
		t.Env = append(t.Env, fmt.Appendf(nil, "%s_%d=%s", ScriptVariable, len(t.Env), hideBraces.Replace(string(piece))))
	}
}

// ScriptOf returns nil for a template that is no batch script.
func ScriptOf(t *pb.Template) *pb.Script {
	for _, variable := range t.Env {
		if settings, isFound := bytes.CutPrefix(variable, []byte(ScriptVariable+"=")); isFound {
			script, _ := parseScript(string(settings))
			return script
		}
	}
	return nil
}

func parseScript(settings string) (*pb.Script, error) {
	script := &pb.Script{}
	if err := prototext.Unmarshal([]byte(restoreBraces.Replace(settings)), script); err != nil {
		return nil, fmt.Errorf("the batch script's settings cannot be read: %w", err)
	}
	return script, nil
}

// ReadScript undoes SetScript in the process that was started for it.
func ReadScript(variables map[string]string) (_ *pb.Script, content []byte, _ error) {
	for number := 1; ; number++ {
		piece, isSet := variables[fmt.Sprint(ScriptVariable, "_", number)]
		if !isSet {
			break
		}
		content = append(content, restoreBraces.Replace(piece)...)
	}
	script, err := parseScript(variables[ScriptVariable])
	return script, content, err
}

// ScriptWords returns the name and the arguments in a batch script's command.
func ScriptWords(command []string) (words []string) {
	for _, word := range command[1:] {
		words = append(words, restoreBraces.Replace(word))
	}
	return words
}

// ShownCommand is a template's, and for a batch script the command that has submitted it.
func ShownCommand(t *pb.Template) [][]byte {
	if !IsScript(t) {
		return t.Command
	}
	return text.Bytes(append([]string{"sbatch"}, ScriptWords(text.Strings(t.Command))...))
}
