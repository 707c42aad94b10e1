package main

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

type hostResource struct{ host, name string }

// usage is how much of each host's resources is taken.
type usage map[hostResource]int64

func (u usage) add(host string, amounts map[string]int64) {
	for name, n := range amounts {
		u[hostResource{host, name}] += n
	}
}

// lacking names the first resource of which the host has too little left, or is empty.
func (u usage) lacking(host string, needs map[string]int64) string {
	for _, name := range []string{"ncpus", "mem", "ngpus"} {
		if u[hostResource{host, name}]+needs[name] > capacity[name] {
			return name
		}
	}
	return ""
}

// usageBy counts a host as full if this job or the one on it wants it to itself.
func (j *job) usageBy(others []*job) usage {
	used := usage{}
	for _, other := range others {
		if other.State != running && other.State != exiting {
			continue
		}
		for _, c := range other.Chunks {
			used.add(c.Host, c.Needs)
			if j.placesBy("excl") || other.placesBy("excl") {
				used.add(c.Host, capacity)
			}
		}
	}
	return used
}

func (j *job) placesBy(word string) bool { return strings.Contains(j.Resources["place"], word) }

// mayUse reports whether the request lets a chunk go to a host, given where the earlier chunks are.
func (j *job) mayUse(host string, c chunk, placed []chunk) bool {
	if c.Wanted != "" && c.Wanted != host {
		return false
	}
	if slices.ContainsFunc(placed, func(earlier chunk) bool { return earlier.Host == host }) {
		return !j.placesBy("scatter")
	}
	return placed == nil || !j.placesBy("pack")
}

// firstFit returns the first host with room for a chunk, or else names what is short.
func (j *job) firstFit(c chunk, placed []chunk, used usage) (host, short string) {
	short = "host"
	for _, host := range site.Hosts() {
		if !j.mayUse(host, c, placed) {
			continue
		}
		short = used.lacking(host, c.Needs)
		if short == "" {
			return host, ""
		}
	}
	return "", short
}

// place gives each chunk the first host with room, so chunks share a host unless scattered. On failure it names what
// is short.
func (j *job) place(others []*job) (placed []chunk, short string) {
	used := j.usageBy(others)
	for _, c := range j.Chunks {
		c.Host, short = j.firstFit(c, placed, used)
		if short != "" {
			return nil, short
		}
		used.add(c.Host, c.Needs)
		placed = append(placed, c)
	}
	return placed, ""
}
