package agent

import "github.com/muster-hpc/muster/internal/framework"

// bypassProxy comes after --env, which may be what names the proxy.
func (m *membership) bypassProxy(env []string) []string {
	if m.part == nil {
		return env
	}
	return framework.BypassProxy(env, m.part.roster)
}
