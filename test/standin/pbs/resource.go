package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

// capacity is what each host has.
var capacity = map[string]int64{"ncpus": 8, "mem": 8 << 30, "ngpus": 2}

// A chunk is a part of a select statement, which lies on one host.
type chunk struct {
	Needs          map[string]int64
	Ranks, Threads int
	Wanted, Host   string
}

const (
	count     = `\d+`
	size      = `(?i)\d+([kmgtp]?[bw]|[kmgtp])?`
	clock     = `\d+(:[0-5]?\d){0,2}(\.\d+)?`
	placement = `(free|pack|scatter|vscatter|excl|exclhost|shared|group=\w+)`
)

// These have the pattern of each resource's values.
var (
	chunkResources = map[string]string{
		"ncpus": count, "ngpus": count, "mpiprocs": count, "ompthreads": count,
		"mem": size, "vmem": size,
		"host": ".+", "vnode": ".+", "arch": ".+",
	}
	jobResources = map[string]string{
		"walltime": clock, "cput": clock,
		"pmem": size, "file": size,
		"select": ".+", "nodes": ".+",
		"place": placement + "(:" + placement + ")*",
	}
)

func matches(pattern, value string) bool {
	return regexp.MustCompile("^(?:" + pattern + ")$").MatchString(value)
}

func checkResource(name, value string) {
	pattern := cmp.Or(chunkResources[name], jobResources[name])
	if pattern == "" {
		site.Fail(errUnknownResource, "qsub: Unknown resource: %s", name)
	}
	if !matches(pattern, value) {
		site.Fail(errBadValue, "qsub: Illegal attribute or resource value Resource_List.%s", name)
	}
}

// amount reads a count or a size. A size without a unit is in bytes.
func amount(value string) int64 {
	value = strings.ToLower(value)
	n, _ := strconv.ParseInt(strings.TrimRight(value, "kmgtpbw"), 10, 64)
	if i := strings.IndexAny(value, "kmgtp"); i >= 0 {
		n <<= 10 * (1 + strings.IndexByte("kmgtp", value[i]))
	}
	if strings.HasSuffix(value, "w") {
		n *= 8
	}
	return n
}

func formatSize(n int64) string {
	for _, unit := range []string{"b", "kb", "mb", "gb"} {
		if n <= 0 || n%1024 != 0 {
			return fmt.Sprint(n, unit)
		}
		n /= 1024
	}
	return fmt.Sprint(n, "tb")
}

// selection gives the select statement, making one from an old-style request.
func selection(r map[string]string) string {
	newStyle := has(r, "select") || has(r, "place")
	old := "1"
	for _, name := range slices.Sorted(maps.Keys(r)) {
		checkResource(name, r[name])
		if chunkResources[name] == "" {
			continue
		}
		if newStyle {
			site.Fail(errOnlyInSelect, `qsub: "-lresource=" cannot be used with "select" or "place", resource is: %s`, name)
		}
		old += ":" + name + "=" + r[name]
	}
	switch {
	case has(r, "nodes") && newStyle:
		site.Fail(errNodesWithSelect, "qsub: Cannot be used with select or place")
	case has(r, "select"):
		return r["select"]
	case has(r, "place"):
		site.Fail(errPlaceAlone, `qsub: Cannot have "place" without "select"`)
	case has(r, "nodes"):
		nodes, ppn, _ := strings.Cut(r["nodes"], ":ppn=")
		r["place"] = "scatter"
		return fmt.Sprintf("%s:ncpus=%s:mpiprocs=%[2]s", nodes, cmp.Or(ppn, "1"))
	}
	r["place"] = "pack"
	if !has(r, "ncpus") {
		old += ":ncpus=1"
	}
	return old
}

func parseChunk(text string) (copies int, c chunk) {
	parts := strings.Split(text, ":")
	copies = 1
	if n, err := strconv.Atoi(parts[0]); err == nil {
		copies = n
		parts = parts[1:]
	}
	given := map[string]string{}
	for _, part := range parts {
		name, value, ok := strings.Cut(part, "=")
		switch {
		case !ok:
			copies = 0 // The chunk is refused below.
			continue
		case jobResources[name] != "":
			site.Fail(errNotInSelect, `qsub: Resource invalid in "select" specification: %s`, name)
		case has(given, name):
			site.Fail(errDuplicate,
				"qsub: duplicated resource within a section of a select specification, resource is: %s", name)
		}
		checkResource(name, value)
		given[name] = value
	}
	if copies < 1 {
		site.Fail(errBadValue, "qsub: Illegal attribute or resource value Resource_List.select")
	}
	cpus := amount(cmp.Or(given["ncpus"], "1"))
	c.Needs = map[string]int64{"ncpus": cpus, "mem": amount(given["mem"]), "ngpus": amount(given["ngpus"])}
	c.Ranks = int(amount(cmp.Or(given["mpiprocs"], fmt.Sprint(min(cpus, 1)))))
	c.Threads = int(amount(cmp.Or(given["ompthreads"], fmt.Sprint(cpus)))) // Not divided among the ranks.
	c.Wanted = cmp.Or(given["host"], given["vnode"])
	return copies, c
}

// resolveResources checks the request and adds the totals that the server would.
func (j *job) resolveResources() {
	r := j.Resources
	r["select"] = selection(r)
	r["place"] = cmp.Or(r["place"], "free")
	total := map[string]int64{}
	for text := range strings.SplitSeq(r["select"], "+") {
		copies, c := parseChunk(text)
		j.Chunks = append(j.Chunks, slices.Repeat([]chunk{c}, copies)...)
		for name, n := range c.Needs {
			total[name] += n * int64(copies)
		}
		if strings.Contains(text, "mpiprocs=") {
			total["mpiprocs"] += int64(c.Ranks * copies)
		}
	}
	for name, n := range total {
		if n > 0 {
			r[name] = fmt.Sprint(n)
		}
	}
	if total["mem"] > 0 {
		r["mem"] = formatSize(total["mem"])
	}
	r["nodect"] = fmt.Sprint(len(j.Chunks))
	if has(r, "walltime") {
		for part := range strings.SplitSeq(r["walltime"], ":") {
			n, _ := strconv.ParseFloat(part, 64)
			j.Walltime = j.Walltime*60 + time.Duration(n+0.5)*time.Second
		}
		r["walltime"] = site.Clock(j.Walltime)
	}
}

// ranks has an entry for each line of the node file.
func (j *job) ranks() (ranks []chunk) {
	for _, c := range j.Chunks {
		ranks = append(ranks, slices.Repeat([]chunk{c}, c.Ranks)...)
	}
	return ranks
}
