package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const (
	hostSlots = 8
	hostGPUs  = 2
)

var (
	runLimit    = regexp.MustCompile(`^(?:(\d+):)?(\d+)$`)
	span        = regexp.MustCompile(`span\[(ptile|hosts)=(\d+)]`)
	memoryLimit = regexp.MustCompile(`^\d+([KMGT]B?)?$`)
	memoryUsage = regexp.MustCompile(`rusage\[mem=(\d+)(?:([KMGT])B?)?(/task|/host|/job)?]`)
	gpuRequest  = regexp.MustCompile(`^num=(\d+)(:(mode=\w+|j_exclusive=(yes|no)))*$`)
	unitSetting = regexp.MustCompile(`(?m)^LSF_UNIT_FOR_LIMITS=([KMGT])`)
)

func refuse(format string, arguments ...any) {
	site.Fail(failure, format+". Job not submitted.", arguments...)
}

func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// bsub takes a command, or else reads a script.
func bsub(arguments []string) {
	options, command := parse(arguments, "-rn -H -K -x", "-J -W -o -n -R -M -gpu -env -q -P")
	script := []byte(strings.Join(command, " "))
	if len(command) == 0 {
		script, _ = io.ReadAll(os.Stdin)
	}
	folder, _ := os.Getwd()
	j := &site.Job{
		Name:   cmp.Or(last(options["-J"]), "script"),
		Queue:  cmp.Or(last(options["-q"]), os.Getenv("LSB_DEFAULTQUEUE"), "main"),
		Folder: folder,
		Output: cmp.Or(last(options["-o"]), site.Path("mail")),
		Held:   options["-H"] != nil,
	}
	if !site.IsQueue(j.Queue) {
		refuse("%s: No such queue", j.Queue)
	}
	if !strings.HasPrefix(j.Output, "/") {
		j.Output = folder + "/" + j.Output
	}
	if last(options["-env"]) != "none" {
		j.Env = os.Environ()
	}
	readLimits(j, options)
	readRequest(j, options)
	site.Enqueue(j, script)

	queue := "queue"
	if options["-q"] == nil {
		queue = "default queue"
	}
	if _, isQuiet := os.LookupEnv("BSUB_QUIET"); !isQuiet {
		fmt.Printf("Job <%d> is submitted to %s <%s>.\n", j.Number, queue, j.Queue)
	}
	if options["-K"] != nil {
		for j.Phase != site.Over {
			time.Sleep(site.Poll)
			j = site.Jobs[site.Job]()[j.Number-1]
		}
		os.Exit(j.Exit & 0xff)
	}
}

func readLimits(j *site.Job, options map[string][]string) {
	if limit := last(options["-W"]); limit != "" {
		clock := runLimit.FindStringSubmatch(limit)
		if clock == nil {
			refuse("%s: Bad RUNLIMIT specification", limit)
		}
		j.Limit = time.Duration(number(clock[1])*60+number(clock[2])) * time.Minute
	}
	if limit := last(options["-M"]); limit != "" && !memoryLimit.MatchString(limit) {
		refuse("%s: MEMLIMIT value should be a positive integer", limit)
	}
}

func readRequest(j *site.Job, options map[string][]string) {
	request := strings.Join(options["-R"], " ")
	slots := number(cmp.Or(last(options["-n"]), "1"))
	spans := span.FindAllStringSubmatch(request, -1)
	if len(spans) > 1 {
		refuse("Multiple -R resource requirement strings are not supported on span and cu sections")
	}
	// Left to itself, LSF may scatter a job's slots.
	j.CPUs = 1
	if spans != nil {
		j.CPUs = map[string]int{"hosts": slots, "ptile": min(slots, number(spans[0][2]))}[spans[0][1]]
	}
	if j.CPUs < 1 || j.CPUs > hostSlots || slots > hostSlots*len(site.Hosts()) {
		refuse("Too many tasks requested")
	}
	j.Nodes = (slots + j.CPUs - 1) / j.CPUs
	if gpus := last(options["-gpu"]); gpus != "" {
		match := gpuRequest.FindStringSubmatch(gpus)
		if match == nil || number(match[1]) > hostGPUs {
			refuse("%s: Bad GPU requirement", gpus)
		}
		j.GPUs = number(match[1])
	}
	j.Notes = map[string]string{"request": memoryUsage.ReplaceAllStringFunc(request, inSiteUnit)}
}

// inSiteUnit writes a reservation as LSF shows it: with two decimals, and no unit.
func inSiteUnit(usage string) string {
	unit := "M"
	settings, _ := os.ReadFile(site.Path("lsf.conf"))
	if match := unitSetting.FindSubmatch(settings); match != nil {
		unit = string(match[1])
	}
	kib := map[string]float64{"K": 1, "M": 1 << 10, "G": 1 << 20, "T": 1 << 30}
	match := memoryUsage.FindStringSubmatch(usage)
	amount := float64(number(match[1])) * kib[cmp.Or(match[2], unit)] / kib[unit]
	return fmt.Sprintf("rusage[mem=%.2f%s]", amount, match[3])
}
