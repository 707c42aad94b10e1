package framework

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
)

const (
	sparkDefaults = "spark-defaults.conf"
	sparkEnv      = "spark-env.sh"
	// originLink leads from a folder that configure has made to the user's own.
	originLink = "muster-origin"
)

// userConf returns the user's folder of settings, and its spark-defaults.conf.
func userConf(home string) (folder, defaults string, err error) {
	folder = os.Getenv("SPARK_CONF_DIR")
	if folder == "" && home != "" {
		folder = filepath.Join(home, "conf")
	}
	if origin, err := os.Readlink(filepath.Join(folder, originLink)); err == nil {
		folder = origin
	}
	// /dev/null stands for no folder: nothing lies in it, so a link to it leads to no settings.
	folder, err = filepath.Abs(cmp.Or(folder, os.DevNull))
	if err != nil {
		return "", "", err
	}
	content, err := os.ReadFile(filepath.Join(folder, sparkDefaults))
	if errors.Is(err, fs.ErrPermission) {
		return "", "", err
	}
	// Java would take a byte-order mark for part of the first key.
	return folder, strings.TrimPrefix(string(content), "\uFEFF"), nil
}

func hasProperty(defaults, key string) bool {
	return regexp.MustCompile(`(?m)^[ \t]*` + regexp.QuoteMeta(key) + `[\s=:]`).MatchString(defaults)
}

// property writes a line as java.util.Properties reads it.
func property(key, value string) string {
	var line strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		needsEscape := unit < ' ' || unit > '~' || unit == '\\'
		if needsEscape {
			fmt.Fprintf(&line, `\u%04x`, unit)
		} else {
			line.WriteByte(byte(unit))
		}
	}
	return key + " " + line.String() + "\n"
}

// configure makes a folder of settings: the user's, with the suggested ones before them and the required ones after,
// since the last line for a key counts. The secret is in that file, and so in no command line.
func (s spark) configure(l Location, home, suggested, required string) (env []string, err error) {
	userFolder, userDefaults, err := userConf(home)
	if err != nil {
		return nil, err
	}
	folder := filepath.Join(l.Folder, "spark-conf")
	if err := linkUserFiles(folder, userFolder); err != nil {
		return nil, err
	}
	required += property("spark.master", l.Head.Address)
	if len(l.Secret) > 0 {
		pages, err := s.protectPages(l)
		if err != nil {
			return nil, err
		}
		required = pages + required
		required += property("spark.authenticate", "true")
		required += property("spark.authenticate.secret", string(l.Secret))
	}

	env = []string{"SPARK_CONF_DIR=" + folder}
	if home != "" {
		env = append(env, "SPARK_HOME="+home)
	}
	if l.Address != "" {
		env = append(env, "SPARK_LOCAL_IP="+l.Address, "SPARK_LOCAL_HOSTNAME="+l.Address)
	}
	// Spark sources the user's script again, which could lead it away from these settings, and so from the secret.
	if script := filepath.Join(userFolder, sparkEnv); exists(script) {
		lines := ". " + text.ShellJoin(script) + "\n" + text.Exports(env)
		if err := disk.Replace(filepath.Join(folder, sparkEnv), strings.NewReader(lines), 0o600); err != nil {
			return nil, err
		}
	}
	userSetsLocalDirs := os.Getenv("SPARK_LOCAL_DIRS") != "" || hasProperty(userDefaults, "spark.local.dir")
	if l.Scratch && !userSetsLocalDirs {
		env = append(env, "SPARK_LOCAL_DIRS="+l.Folder)
	}
	// The blank line ends a last line of the user's that has a backslash.
	defaults := suggested + userDefaults + "\n\n" + required
	return env, disk.Replace(filepath.Join(folder, sparkDefaults), strings.NewReader(defaults), 0o600)
}

// linkUserFiles makes a folder with links to the user's settings, but for the two files that configure writes.
func linkUserFiles(folder, userFolder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(userFolder)
	for _, entry := range entries {
		if name := entry.Name(); name != sparkDefaults && name != sparkEnv {
			_ = os.Symlink(filepath.Join(userFolder, name), filepath.Join(folder, name))
		}
	}
	_ = os.Symlink(userFolder, filepath.Join(folder, originLink))
	return nil
}
