package record

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Retry is one that gave some of a job's tasks other requests or variables.
type Retry struct {
	// Indices ascend.
	Indices   []int64
	Amendment *pb.Amendment
}

type retryEntry struct {
	Tasks []int64 `toml:"tasks"`
	// Flags are as in --mem=8G.
	Flags []any `toml:"flags,inline"`
}

func exportRetries(j core.PastJob) (retries []Retry) {
	for _, amended := range j.Amendments {
		retry := Retry{Amendment: amended.Amendment}
		for slot := range amended.Slots.All() {
			retry.Indices = append(retry.Indices, j.Layout.Index(slot))
		}
		retries = append(retries, retry)
	}
	return retries
}

func (r Retry) setsVariables() bool { return len(r.Amendment.Env) > 0 }

func retryEntries(retries []Retry) (entries []retryEntry) {
	for _, retry := range retries {
		var flags []string
		add := func(name, value string) {
			if value != "" {
				flags = append(flags, "--"+name+"="+value)
			}
		}
		sizing := retry.Amendment.Sizing
		add("cpus", sizing.GetCpus())
		add("gpus", sizing.GetGpus())
		add("mem", sizing.GetMemory())
		add("time", sizing.GetTime())
		for _, name := range slices.Sorted(maps.Keys(sizing.GetNamed())) {
			add("resource", name+"="+sizing.Named[name])
		}
		for _, variable := range retry.Amendment.Env {
			add("env", string(variable))
		}
		entries = append(entries, retryEntry{retry.Indices, tomlfile.FromTexts(text.Bytes(flags))})
	}
	return entries
}

func (e *entryReader) retries(entries []retryEntry) (retries []Retry) {
	for _, entry := range entries {
		var settings []option.Setting
		for _, flag := range text.Strings(e.texts("retry", entry.Flags)) {
			name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
			o, isKnown := option.Named(name)
			e.require("retry", isKnown, "%q is no flag of retry", flag)
			settings = append(settings, option.Setting{Option: o, Value: value})
		}
		amendment, err := option.Amendment(settings)
		e.check("retry", err)
		e.require("retry", amendment != nil, "it needs flags")
		retries = append(retries, Retry{slices.Sorted(slices.Values(entry.Tasks)), amendment})
	}
	return retries
}
