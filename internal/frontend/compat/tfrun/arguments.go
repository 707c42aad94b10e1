// Package tfrun reads the command line of tfmesos's tfrun as a job.
package tfrun

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// Flags is the part of the help that lists them.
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

var options = []flagSpec{
	{"-w", "--nworker", oneValue}, {"-s", "--nserver", oneValue}, {"-m", "--master", oneValue}, {"-n", "--name", oneValue},
	{"-C", "--containerizer_type", maybeValue}, {"-f", "--force_pull_image", noValue},
	{"-Cw", "--worker-cpus", oneValue}, {"-Gw", "--worker-gpus", oneValue}, {"-Mw", "--worker-mem", oneValue},
	{"-Cs", "--server-cpus", oneValue}, {"-Gs", "--server-gpus", oneValue}, {"-Ms", "--server-mem", oneValue},
	{"-v", "--verbose", noValue}, {"-V", "--volume", oneValue}, {"-r", "--role", oneValue}, {"-e", "--extra_config", oneValue},
	{"", "--worker-logs", oneValue}, {"-h", "--help", noValue},
	{"", "--workspace", oneValue}, {"", "--pool", oneValue}, {"", "--here", noValue},
}

// arguments holds the values of each flag that was given, by its long name.
type arguments struct {
	values  map[string][]string
	command []string
}

func (a *arguments) has(long string) bool { return a.values[long] != nil }

func (a *arguments) last(long, byDefault string) string {
	if values := a.values[long]; values != nil {
		return values[len(values)-1]
	}
	return byDefault
}

func isFlag(word string) bool {
	_, notNumber := strconv.ParseFloat(word, 64)
	return len(word) > 1 && word[0] == '-' && notNumber != nil && (!strings.Contains(word, " ") || strings.Contains(word, "="))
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
			a.command, words = append(a.command, words...), nil
		case !isFlag(word) && stopAtCommand:
			a.command, words = append([]string{word}, words...), nil
		case !isFlag(word):
			a.command = append(a.command, word)
		default:
			var err error
			if words, err = a.take(word, words); err != nil {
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
	found, value, attached, err := findOption(word)
	switch {
	case err != nil:
		return nil, err
	case found.arity == noValue && attached && strings.HasPrefix(word, "--"):
		return nil, fmt.Errorf("%s takes no value", found.long)
	case found.arity == noValue && attached:
		rest = append([]string{"-" + value}, rest...)
	case found.arity == noValue || attached:
	case len(rest) > 0 && !isFlag(rest[0]):
		value, rest = rest[0], rest[1:]
	case found.arity == oneValue:
		return nil, fmt.Errorf("%s needs a value", word)
	}
	if earlier := a.last(found.long, value); earlier != value && found.long != "--volume" {
		return nil, fmt.Errorf("%s is given twice, as %q and %q: keep one, and put -- before a command that has its own", found.long, earlier, value)
	}
	a.values[found.long] = append(a.values[found.long], value)
	return rest, nil
}

func findOption(word string) (found flagSpec, value string, attached bool, err error) {
	name, value, attached := strings.Cut(word, "=")
	var candidates, names []string
	for _, o := range options {
		if name == o.short || name == o.long {
			return o, value, attached, nil
		}
		if names = append(names, o.long); strings.HasPrefix(o.long, name) {
			found, candidates = o, append(candidates, o.long)
		}
	}
	if len(candidates) == 1 {
		return found, value, attached, nil
	}
	if len(candidates) > 1 {
		return found, "", false, unknownFlag{fmt.Errorf("%s could be any of %s", name, strings.Join(candidates, ", "))}
	}
	// A value may follow a short flag directly, as in -w2.
	for _, o := range options {
		if o.short != "" && strings.HasPrefix(word, o.short) && len(o.short) > len(found.short) {
			found = o
		}
	}
	if found.short == "" {
		return found, "", false, unknownFlag{fmt.Errorf("there is no flag %s%s", name, text.Suggest(name, names))}
	}
	return found, word[len(found.short):], true, nil
}
