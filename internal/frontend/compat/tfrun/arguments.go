package tfrun

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// Flags is the part of the help that lists the flags.
const Flags = `  -w, --nworker N              workers (required)
  -s, --nserver N              parameter servers, which may be 0 (required)
  -Cw, --worker-cpus N         CPUs of each worker (default 1)
  -Gw, --worker-gpus N         GPUs of each worker (default 0)
  -Mw, --worker-mem MB         memory of each worker (default: reserve 1024, with no limit)
  -Cs, -Gs, -Ms                the same for servers, also as --server-cpus and so on
  -n, --name NAME              the job's name
  -V, --volume HOST:INSIDE     a folder to mount in the image of $DOCKER_IMAGE; repeats
  -f, --force_pull_image       fetch that image even if the node has a copy
  -e, --extra_config FILE      JSON with the shell commands "initializer" and "finalizer"
      --worker-logs 0,2|*      the workers whose output is printed (default 0)
  -v, --verbose                print all other output too, on standard error
  -m, --master ADDRESS         run on Mesos: HOST[:PORT] or zk://... (default: MESOS_MASTER)
  -r, --role ROLE              Mesos's role (default *)
  -C, --containerizer_type [MESOS|DOCKER]   Mesos's containerizer (default MESOS)
      --workspace DIR, --pool NAME, --here  as for muster run
`

// ErrHelp means that the user asked for help.
var ErrHelp = errors.New("help was asked for")

// arity is how many values a flag takes.
type arity int

const (
	noValue arity = iota
	oneValue
	maybeValue
)

type flagSpec struct {
	short, long string
	arity       arity
}

var flagSpecs = []flagSpec{
	{"-w", "--nworker", oneValue},
	{"-s", "--nserver", oneValue},
	{"-m", "--master", oneValue},
	{"-n", "--name", oneValue},
	{"-C", "--containerizer_type", maybeValue},
	{"-f", "--force_pull_image", noValue},
	{"-Cw", "--worker-cpus", oneValue},
	{"-Gw", "--worker-gpus", oneValue},
	{"-Mw", "--worker-mem", oneValue},
	{"-Cs", "--server-cpus", oneValue},
	{"-Gs", "--server-gpus", oneValue},
	{"-Ms", "--server-mem", oneValue},
	{"-v", "--verbose", noValue},
	{"-V", "--volume", oneValue},
	{"-r", "--role", oneValue},
	{"-e", "--extra_config", oneValue},
	{"", "--worker-logs", oneValue},
	{"-h", "--help", noValue},
	{"", "--workspace", oneValue},
	{"", "--pool", oneValue},
	{"", "--here", noValue},
}

// arguments holds the values of each flag that was given, by its long name.
type arguments struct {
	values  map[string][]string
	command []string
}

func (a *arguments) has(long string) bool { return a.values[long] != nil }

// value returns a flag's last value.
func (a *arguments) value(long, byDefault string) string {
	if values := a.values[long]; values != nil {
		return values[len(values)-1]
	}
	return byDefault
}

// isFlag follows argparse, which takes a negative number, or a word with a space and no =, for a value.
func isFlag(word string) bool {
	if len(word) < 2 || word[0] != '-' {
		return false
	}
	if _, err := strconv.ParseFloat(word, 64); err == nil {
		return false
	}
	return !strings.Contains(word, " ") || strings.Contains(word, "=")
}

// parse follows Python's argparse. Where that would refuse the command's own flags, flags end at its first word.
func parse(words []string) (*arguments, error) {
	a, err := parseWith(words, false)
	if _, unknown := errors.AsType[unknownFlag](err); unknown {
		return parseWith(words, true)
	}
	return a, err
}

type unknownFlag struct{ error }

func parseWith(words []string, stopAtCommand bool) (*arguments, error) {
	a := &arguments{values: map[string][]string{}}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch {
		case word == "--":
			a.command = append(a.command, words...)
			words = nil
		case !isFlag(word) && stopAtCommand:
			a.command = append([]string{word}, words...)
			words = nil
		case !isFlag(word):
			a.command = append(a.command, word)
		default:
			var err error
			words, err = a.take(word, words)
			if err != nil {
				return nil, err
			}
		}
	}
	if a.has("--help") {
		return nil, ErrHelp
	}
	return a, nil
}

// take reads one flag, and returns the words that are left.
func (a *arguments) take(word string, rest []string) ([]string, error) {
	flag, value, attached, err := findFlag(word)
	if err != nil {
		return nil, err
	}
	switch {
	case flag.arity == noValue && attached:
		if strings.HasPrefix(word, "--") {
			return nil, fmt.Errorf("%s takes no value", flag.long)
		}
		// What follows is more short flags, as in -vf.
		rest = append([]string{"-" + value}, rest...)
	case flag.arity == noValue || attached:
		// The word is complete.
	case len(rest) > 0 && !isFlag(rest[0]):
		value, rest = rest[0], rest[1:]
	case flag.arity == oneValue:
		return nil, fmt.Errorf("%s needs a value", word)
	}
	mayRepeat := flag.long == "--volume"
	if earlier := a.value(flag.long, value); earlier != value && !mayRepeat {
		return nil, fmt.Errorf("%s is given twice, as %q and %q: keep one, and put -- before a command that has its own",
			flag.long, earlier, value)
	}
	a.values[flag.long] = append(a.values[flag.long], value)
	return rest, nil
}

// findFlag returns the flag that a word names, in full or by its start, and the value if that is in the same word.
func findFlag(word string) (found flagSpec, value string, attached bool, err error) {
	name, value, attached := strings.Cut(word, "=")
	var candidates, allNames []string
	for _, flag := range flagSpecs {
		if name == flag.short || name == flag.long {
			return flag, value, attached, nil
		}
		allNames = append(allNames, flag.long)
		if strings.HasPrefix(flag.long, name) {
			found = flag
			candidates = append(candidates, flag.long)
		}
	}
	if len(candidates) == 1 {
		return found, value, attached, nil
	}
	if len(candidates) > 1 {
		return found, "", false, unknownFlag{fmt.Errorf("%s could be any of %s", name, strings.Join(candidates, ", "))}
	}
	// A value may follow a short flag directly, as in -w2. The longest flag wins, so -Cw2 is not -C.
	for _, flag := range flagSpecs {
		if strings.HasPrefix(word, flag.short) && len(flag.short) > len(found.short) {
			found = flag
		}
	}
	if found.short == "" {
		return found, "", false, unknownFlag{fmt.Errorf("there is no flag %s%s", name, text.Suggest(name, allNames))}
	}
	return found, word[len(found.short):], true, nil
}
