// Package origin says who is submitting: which script or program this process acts for, so that the monitor can list
// clients, and the folder and variables that its jobs inherit.
package origin

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Header carries an origin in each request.
const Header = "Muster-Origin"

// Command is set by the muster command to its own name, such as "muster run".
var Command string

// Script is set by a process that acts for its parent, such as the bridge, to the parent's name.
var Script string

var interpreter = lazy.Regexp(`^(sh|bash|dash|zsh|ksh|csh|tcsh|fish|python[\d.]*|perl|ruby|julia|node)$`)

// Own is the script that has called the muster command, or else this process.
var Own = sync.OnceValue(func() *pb.Origin {
	host, _ := os.Hostname()
	own := &pb.Origin{Host: text.Valid(host), Pid: int32(os.Getpid()), Script: Command}
	if Command == "" {
		own.Script, _ = os.Executable()
	} else if script := cmp.Or(Script, scriptOf(os.Getppid())); script != "" {
		own.Pid = int32(os.Getppid())
		own.Script = script
	}
	own.Script = text.Shorten(text.Valid(own.Script), 1000)
	return own
})

// scriptOf returns the file that a process interprets, or "" if it is no interpreter or has none.
func scriptOf(pid int) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	words := strings.Split(string(line), "\x00")
	if !interpreter().MatchString(filepath.Base(words[0])) {
		return ""
	}
	arguments := words[1:]
	first := slices.IndexFunc(arguments, func(word string) bool { return !strings.HasPrefix(word, "-") })
	if first < 0 {
		return ""
	}
	path := arguments[first]
	if folder, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); err == nil && !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return path
}

// Encode gives the value of Header. It is also the origin's identity.
func Encode(o *pb.Origin) string {
	return url.Values{"host": {o.GetHost()}, "pid": {fmt.Sprint(o.GetPid())}, "script": {o.GetScript()}}.Encode()
}

// Decode reads the value of Header.
func Decode(header string) *pb.Origin {
	values, _ := url.ParseQuery(header)
	pid, _ := strconv.ParseInt(values.Get("pid"), 10, 32)
	return &pb.Origin{Host: text.Valid(values.Get("host")), Pid: int32(pid), Script: text.Valid(values.Get("script"))}
}
