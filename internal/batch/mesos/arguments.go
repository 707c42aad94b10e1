package mesos

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// options are what a pool says after --.
type options struct {
	master            master
	role, name, image string
	volumes           []volume
	docker, forcePull bool
}

const usage = "--master, --role, --name, --image, --volume, --containerizer and --force-pull"

// credentials matches the password of an address, wherever a mistake has put it.
var credentials = lazy.Regexp(`(?s)://.*@`)

func parse(pool *pb.PoolSpec) (options, error) {
	o, err := parseWords(text.Strings(pool.GetNativeArguments()))
	if err != nil {
		return o, errors.New(credentials().ReplaceAllString(err.Error(), "://"))
	}
	return o, nil
}

func parseWords(words []string) (o options, err error) {
	flags := pflag.NewFlagSet("mesos", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	address := flags.String("master", "", "")
	containerizer := flags.String("containerizer", "mesos", "")
	volumes := flags.StringArray("volume", nil, "")
	flags.StringVar(&o.role, "role", "*", "")
	flags.StringVar(&o.name, "name", "", "")
	flags.StringVar(&o.image, "image", "", "")
	flags.BoolVar(&o.forcePull, "force-pull", false, "")
	err = flags.Parse(words)
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected %q", flags.Arg(0))
	}
	o.docker = strings.EqualFold(*containerizer, "docker")
	switch {
	case err != nil:
		return o, fmt.Errorf("%w: after --, a pool on Mesos takes %s", err, usage)
	case slices.ContainsFunc(words, notText):
		return o, errors.New("the arguments of a pool on Mesos must be UTF-8 text")
	case *address == "":
		return o, errors.New("a pool on Mesos needs its master: end the command with -- --master HOST[:PORT]")
	case !validRole(o.role):
		return o, fmt.Errorf("--role %q is not a name that Mesos allows", o.role)
	case !o.docker && !strings.EqualFold(*containerizer, "mesos"):
		return o, fmt.Errorf("--containerizer is mesos or docker, not %q", *containerizer)
	case o.image == "" && len(*volumes) > 0:
		return o, errors.New("--volume needs --image: without one, a pilot sees all of its host's files")
	}
	for _, word := range *volumes {
		v, err := parseVolume(word)
		if err != nil {
			return o, err
		}
		o.volumes = append(o.volumes, v)
	}
	o.master, err = parseMaster(*address)
	return o, err
}

// notText is true of what JSON would change.
func notText(word string) bool { return !utf8.ValidString(word) }

func validRole(role string) bool {
	if role == "*" {
		return true
	}
	for part := range strings.SplitSeq(role, "/") {
		isReserved := slices.Contains([]string{"", ".", "..", "*"}, part)
		hasBadCharacter := strings.HasPrefix(part, "-") || strings.ContainsAny(part, " \t\n\v\f\r\x7f")
		if isReserved || hasBadCharacter {
			return false
		}
	}
	return true
}

func parseVolume(word string) (volume, error) {
	mode := "RO"
	paths, isReadOnly := strings.CutSuffix(word, ":ro")
	if !isReadOnly {
		mode = "RW"
		paths = strings.TrimSuffix(paths, ":rw")
	}
	host, inside, renamed := strings.Cut(paths, ":")
	if !renamed {
		inside = host
	}
	areAbsolute := path.IsAbs(host) && path.IsAbs(inside)
	if !areAbsolute || strings.Contains(inside, ":") {
		return volume{}, fmt.Errorf("--volume %q: write HOST[:INSIDE][:ro], with absolute paths", word)
	}
	return volume{HostPath: path.Clean(host), ContainerPath: path.Clean(inside), Mode: mode}, nil
}
