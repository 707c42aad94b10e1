package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// These keys of a pool file are not flags.
const poolKey, poolNameKey, poolArgumentsKey = "pool", "name", "arguments"

const (
	// abovePools stands for the file's top level, where a pool's number is expected.
	abovePools       = -1
	maxPoolFileBytes = 1 << 20
)

// A poolFile is what `pool add -f` reads.
type poolFile struct {
	tomlfile.File
	// folder is where the paths of its scripts start.
	folder   string
	defaults tomlfile.Table
	entries  []tomlfile.Table
	// names has that of each entry.
	names []string
}

// readPoolFile takes "-" for standard input.
func readPoolFile(path string, stdin io.Reader) (*poolFile, error) {
	name := path
	if path == "-" {
		name = "standard input"
	}
	data, err := readSmallFile(path, stdin)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return nil, &text.LineError{File: name, Err: err}
	}
	f := &poolFile{}
	if f.folder, err = folderOfFile(path); err != nil {
		return nil, err
	}
	if f.File, err = tomlfile.New(name, data); err != nil {
		return nil, err
	}
	if err := f.Decode(&f.defaults); err != nil {
		return nil, err
	}
	return f, f.takeEntries()
}

func readSmallFile(path string, source io.Reader) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxPoolFileBytes+1))
	if len(data) > maxPoolFileBytes {
		return nil, errors.New("it is too large to be a file of pools")
	}
	return data, err
}

// folderOfFile follows a link to the file, since the scripts lie beside the original. For a pipe it returns the current
// folder.
func folderOfFile(path string) (string, error) {
	info, err := os.Stat(path)
	if path == "-" || err != nil || !info.Mode().IsRegular() {
		return os.Getwd()
	}
	folder := filepath.Dir(path)
	original, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	// A folder keeps the name that the user knows it by, which is the likelier to exist on the nodes.
	if !disk.SameFile(folder, filepath.Dir(original)) {
		folder = filepath.Dir(original)
	}
	return filepath.Abs(folder)
}

// takeEntries leaves only the top level's own keys in defaults, and checks the keys of the whole file.
func (f *poolFile) takeEntries() error {
	f.entries = tomlfile.Tables(f.defaults[poolKey])
	delete(f.defaults, poolKey)
	if err := f.apply(&view.PoolSpec{}, abovePools); err != nil {
		return err
	}
	if f.entries == nil {
		return f.errorAt(abovePools, poolKey, errors.New("list the pools under [[pool]] headings, each with a name"))
	}
	for number := range f.entries {
		var pool view.PoolSpec
		if err := f.apply(&pool, number); err != nil {
			return err
		}
		switch {
		case pool.Name == "":
			return f.errorAt(number, poolNameKey, errors.New("the pool needs a name"))
		case slices.Contains(f.names, pool.Name):
			return f.errorAt(number, poolNameKey, fmt.Errorf("there are two pools named %q: rename one", pool.Name))
		}
		f.names = append(f.names, pool.Name)
	}
	return nil
}

// errorAt finds the line of a key, or else of the pool's heading.
func (f *poolFile) errorAt(number int, key string, err error) error {
	if number != abovePools {
		return f.ErrorAt(poolKey, number, key, err)
	}
	placed := f.ErrorAt("", 0, key, err)
	if fault, _ := errors.AsType[*text.LineError](placed); fault.Line == 0 {
		// The key may be a heading, such as [[pools]].
		return f.ErrorAt(key, 0, "", err)
	}
	return placed
}

// apply sets what one [[pool]], or the top level, says.
func (f *poolFile) apply(pool *view.PoolSpec, number int) error {
	keys := f.defaults
	if number != abovePools {
		keys = f.entries[number]
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		other := strings.ReplaceAll(key, "_", "-")
		if _, twice := keys[other]; twice && other != key {
			return f.errorAt(number, key, fmt.Errorf("%s and %s are one key: keep one", key, other))
		}
		if key == poolNameKey && number == abovePools {
			return f.errorAt(number, key, errors.New("name is for one pool: put it under a [[pool]] heading"))
		}
		if err := setPoolKey(pool, other, keys[key]); err != nil {
			return f.errorAt(number, key, fmt.Errorf("%s: %w", key, err))
		}
	}
	return nil
}

func setPoolKey(pool *view.PoolSpec, key string, value any) (err error) {
	switch key {
	case poolNameKey:
		pool.Name, err = tomlfile.Scalar(value)
		return err
	case poolArgumentsKey:
		return addNativeArguments(pool, value)
	}
	flags := poolFlags(pool)
	flag := flags.Lookup(key)
	if flag == nil {
		return unknownPoolKey(key, flags)
	}
	_, isKeyed := flag.Value.(flagguard.Keyed)
	values, err := tomlfile.FlagValues(value, isKeyed)
	if err != nil {
		return err
	}
	flagguard.Guard(flags)
	for _, value := range values {
		if err := flag.Value.Set(value); err != nil {
			return err
		}
	}
	return nil
}

// poolKeysMeant has the likely words that are too far from a key to pass for a typing slip.
var poolKeysMeant = map[string]string{
	"system": "on", "memory": "mem", "walltime": "time", "time-limit": "time", "attributes": "attr",
	"args": poolArgumentsKey, "native-arguments": poolArgumentsKey,
}

func unknownPoolKey(key string, flags *pflag.FlagSet) error {
	known := []string{poolKey, poolNameKey, poolArgumentsKey}
	flags.VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	hint := text.Suggest(cmp.Or(poolKeysMeant[key], key), known)
	if hint == "" {
		hint = `; the batch system's own go in a list, as in arguments = ["--partition=gpu"]`
	}
	return fmt.Errorf("it is not a key of a pool file, which has the same words as the flags%s", hint)
}

func addNativeArguments(pool *view.PoolSpec, value any) error {
	if _, isList := value.([]any); !isList {
		return errors.New(`it must be a list of words, such as ["--partition=gpu", "--account=lab"]`)
	}
	words, err := tomlfile.FlagValues(value, true)
	if err != nil {
		return err
	}
	if flag := ownFlagAmong(words); flag != "" {
		return fmt.Errorf("%s is muster's, but here it would go to the batch system: use the key %s", flag, flag[2:])
	}
	pool.NativeArguments = append(pool.NativeArguments, words...)
	return nil
}

// pools returns the named ones, or else all, with the command line applied and checked.
func (f *poolFile) pools(names []string, settings *poolSettings, nativeArguments []string) ([]*pb.PoolSpec, error) {
	for _, name := range names {
		if !slices.Contains(f.names, name) {
			hint := cmp.Or(text.Suggest(name, f.names), ": choose from "+strings.Join(f.names, ", "))
			return nil, fmt.Errorf("%s has no pool %q%s", f.Name, name, hint)
		}
	}
	var pools []*pb.PoolSpec
	for number, name := range f.names {
		if len(names) > 0 && !slices.Contains(names, name) {
			continue
		}
		pool, err := f.pool(number, settings)
		if err != nil {
			return nil, err
		}
		pool.NativeArguments = append(pool.NativeArguments, nativeArguments...)
		encoded, err := settings.apply(pool)
		if err != nil {
			return nil, f.errorAt(number, "", fmt.Errorf("pool %q: %w", name, err))
		}
		pools = append(pools, encoded)
	}
	return pools, nil
}

// pool layers an entry on the defaults, and finds those of its scripts that no flag replaces.
func (f *poolFile) pool(number int, settings *poolSettings) (pool view.PoolSpec, err error) {
	if err := errors.Join(f.apply(&pool, abovePools), f.apply(&pool, number)); err != nil {
		return pool, err
	}
	for _, script := range []struct {
		key  string
		text *string
	}{{"setup", &pool.Setup}, {"check", &pool.Check}} {
		if settings.command.Flags().Changed(script.key) {
			continue
		}
		*script.text, err = anchorPaths(*script.text, f.folder)
		if err == nil {
			continue
		}
		if f.entries[number][script.key] == nil {
			number = abovePools
		}
		return pool, f.errorAt(number, script.key, fmt.Errorf("%s: %w", script.key, err))
	}
	return pool, nil
}
