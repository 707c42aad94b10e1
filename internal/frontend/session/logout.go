package session

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"
)

// With KillUserProcesses, systemd ends all that a login session has started when the user logs out. What the user's own
// service manager holds stays, but only if the user lingers.

// One of these goes before a command, and replaces itself with that. Only systemd 254 and later know the first, and
// only they may take a $ in the command for a variable.
var inUserScope = [][]string{
	{"systemd-run", "--user", "--scope", "--quiet", "--expand-environment=no", "--"},
	{"systemd-run", "--user", "--scope", "--quiet", "--"},
}

const endsAtLogout = "this host ends your processes when you log out, and so the server"

// LogoutWarnings is for a server that has just been started.
func LogoutWarnings(ctx context.Context) []string {
	if _, warning := outliveLogout(ctx); warning != "" {
		return []string{warning}
	}
	return nil
}

// outliveLogout returns the words that go before the server's command, or a warning if it needs some and none work.
func outliveLogout(ctx context.Context) (prefix []string, warning string) {
	if os.Getenv("XDG_SESSION_ID") == "" {
		return nil, ""
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	uid := strconv.Itoa(os.Getuid())
	// With no name, loginctl shows its own settings.
	if !killsAtLogout(askLogind(ctx, "show-user"), nameOf(uid)) {
		return nil, ""
	}
	if askLogind(ctx, "show-user", uid)["Linger"] != "yes" {
		return nil, endsAtLogout + ": run `loginctl enable-linger`, or ask an administrator to, " +
			"and then `muster down` and `muster up`"
	}
	var said []byte
	var err error
	for _, prefix := range inUserScope {
		trial := append(slices.Clone(prefix), "true")
		said, err = exec.CommandContext(ctx, trial[0], trial[1:]...).CombinedOutput()
		if err == nil {
			return prefix, ""
		}
	}
	cause := cmp.Or(strings.TrimSpace(string(said)), err.Error())
	return nil, endsAtLogout + ": stay logged in, or mend `systemd-run --user --scope true`, which says: " + cause
}

// killsAtLogout follows logind.conf(5).
func killsAtLogout(settings map[string]string, name string) bool {
	excluded := strings.Fields(settings["KillExcludeUsers"])
	only := strings.Fields(settings["KillOnlyUsers"])
	switch {
	case slices.Contains(excluded, name), len(excluded) == 0 && name == "root":
		return false
	case len(only) > 0:
		return slices.Contains(only, name)
	}
	return settings["KillUserProcesses"] == "yes"
}

// nameOf falls back on the environment, as a static program cannot ask a directory service.
func nameOf(uid string) string {
	if account, err := user.LookupId(uid); err == nil {
		return account.Username
	}
	return os.Getenv("USER")
}

// askLogind returns no properties where there is no systemd.
func askLogind(ctx context.Context, arguments ...string) map[string]string {
	output, _ := exec.CommandContext(ctx, "loginctl", arguments...).Output()
	properties := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[name] = value
	}
	return properties
}
