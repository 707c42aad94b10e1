// Package origin says which script or program this process acts for, so that the monitor can list clients.
package origin

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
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

// Script is set by a process that acts for its parent, to the name of that.
var Script string

var interpreter = lazy.Regexp(`^(sh|bash|dash|zsh|ksh|csh|tcsh|fish|python[\d.]*|perl|ruby|julia|node)$`)

// Own is the script that has called the muster command, or else this process.
var Own = sync.OnceValue(func() *pb.Origin {
	host, _ := os.Hostname()
	own := &pb.Origin{Host: host, Pid: int32(os.Getpid()), Script: Command}
	if Command == "" {
		own.Script, _ = os.Executable()
	} else if script := cmp.Or(Script, scriptOf(os.Getppid())); script != "" {
		own.Pid, own.Script = int32(os.Getppid()), script
	}
	own.Host, own.Script = text.Valid(own.Host), text.Shorten(text.Valid(own.Script), 1000)
	return own
})

func scriptOf(pid int) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	words := strings.Split(string(line), "\x00")
	if !interpreter().MatchString(filepath.Base(words[0])) {
		return ""
	}
	for _, word := range words[1:] {
		if strings.HasPrefix(word, "-") {
			continue
		}
		if folder, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); err == nil && !filepath.IsAbs(word) {
			word = filepath.Join(folder, word)
		}
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() {
			return word
		}
		break
	}
	return ""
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
