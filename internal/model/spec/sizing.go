package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	// AutoMemory is the --mem that is learned.
	AutoMemory = "auto"
	// firstGuessMiB is what it starts with.
	firstGuessMiB = 512
)

// MemoryTiers reads a --mem that has no placeholder. Of AutoMemory it returns the first guess.
func MemoryTiers(s string) ([]int64, error) {
	if s == AutoMemory {
		return []int64{firstGuessMiB}, nil
	}
	return parseTiers(s, units.ParseSize)
}

// TimeTiers reads a --time that has no placeholder.
func TimeTiers(s string) ([]int64, error) {
	return parseTiers(s, func(tier string) (int64, error) {
		limit, err := units.ParseTime(tier)
		return int64(limit), err
	})
}

func parseTiers(s string, parse func(string) (int64, error)) (tiers []int64, _ error) {
	words := strings.Split(s, ",")
	for _, word := range words {
		word = strings.TrimSpace(word)
		isBareNumber := word != "" && strings.TrimFunc(word, unicode.IsDigit) == ""
		if isBareNumber && len(words) > 1 {
			return nil, fmt.Errorf("%q could be tiers or a fraction: give each tier its unit, or write a decimal point", s)
		}
		tier, err := parse(word)
		if err != nil {
			return nil, err
		}
		if len(tiers) > 0 && (tiers[0] == 0 || tier <= tiers[len(tiers)-1]) {
			return nil, fmt.Errorf("the tiers %q must be above 0, and each larger than the one before", s)
		}
		tiers = append(tiers, tier)
	}
	return tiers, nil
}

// NextTier returns the first that is above an amount, or 0.
func NextTier(tiers []int64, outgrown int64) int64 {
	for _, tier := range tiers {
		if tier > outgrown {
			return tier
		}
	}
	return 0
}

// Sized returns a task with the requests of a sizing that has no placeholder, and with its own where that names none.
func Sized(task *pb.Template, sizing *pb.Sizing) (*pb.Template, error) {
	sized := proto.CloneOf(task)
	if sized.Sizing == nil {
		sized.Sizing = &pb.Sizing{}
	}
	proto.Merge(sized.Sizing, sizing)
	cpus, errCPUs := amountOf("cpus", sizing.GetCpus(), parseMilli)
	gpus, errGPUs := amountOf("gpus", sizing.GetGpus(), parseMilli)
	memory, errMemory := amountOf("mem", sizing.GetMemory(), firstOf(MemoryTiers))
	limit, errTime := amountOf("time", sizing.GetTime(), firstOf(TimeTiers))
	if err := errors.Join(errCPUs, errGPUs, errMemory, errTime); err != nil {
		return nil, err
	}
	setNeed(sized, cpus, func(needs *pb.Resources) *int64 { return &needs.MilliCpus })
	setNeed(sized, memory, memoryOf)
	setTimeLimit(sized, limit)
	// An alternative never has its task's GPUs.
	for _, process := range append(Templates(sized), sized) {
		if gpus != unchanged {
			process.Needs.MilliGpus = gpus
		}
	}
	if err := setNamed(sized, sizing.GetNamed()); err != nil {
		return nil, err
	}
	return sized, checkSized(sized)
}

// unchanged stands for an amount that is not given.
const unchanged = -1

func amountOf(flag, s string, parse func(string) (int64, error)) (int64, error) {
	if s == "" {
		return unchanged, nil
	}
	amount, err := parse(s)
	if err != nil {
		return 0, fmt.Errorf("--%s: %w", flag, err)
	}
	return amount, nil
}

func parseMilli(s string) (int64, error) {
	amount, err := units.ParseAmount(s)
	return units.ToMilli(amount), err
}

func firstOf(parse func(string) ([]int64, error)) func(string) (int64, error) {
	return func(s string) (int64, error) {
		tiers, err := parse(s)
		if err != nil {
			return 0, err
		}
		return tiers[0], nil
	}
}

func memoryOf(needs *pb.Resources) *int64 { return &needs.MemoryMib }

// setNeed also changes the task's members, and those of its alternatives that had the task's amount.
func setNeed(task *pb.Template, amount int64, field func(*pb.Resources) *int64) {
	if amount == unchanged {
		return
	}
	for _, alternative := range task.Alternatives {
		if *field(alternative) == *field(task.Needs) {
			*field(alternative) = amount
		}
	}
	for _, process := range append(Templates(task), task) {
		*field(process.Needs) = amount
	}
}

func setTimeLimit(task *pb.Template, limit int64) {
	if limit == unchanged {
		return
	}
	for _, process := range append(Templates(task), task) {
		if hasDefault := process.MinTime == process.TimeLimit; hasDefault {
			process.MinTime = limit
		}
		process.TimeLimit = limit
	}
}

func setNamed(task *pb.Template, named map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		count, err := strconv.ParseUint(named[name], 10, 36)
		if err != nil {
			return fmt.Errorf("--resource %s: %q is not a whole number", name, named[name])
		}
		for _, process := range append(Templates(task), task) {
			if process.Needs.Named == nil {
				process.Needs.Named = map[string]int64{}
			}
			process.Needs.Named[name] = int64(count)
		}
	}
	return nil
}

func checkSized(task *pb.Template) error {
	if task.Gang != nil && task.Sizing.Memory == AutoMemory {
		return errors.New("a gang cannot have --mem auto: give it tiers, such as 8G,16G")
	}
	return checkNeeds(task.Needs)
}

// Grown returns a task with another amount of memory, or another time limit. It keeps what is given as 0.
func Grown(task *pb.Template, memoryMiB, timeLimit int64) *pb.Template {
	grown := proto.CloneOf(task)
	if memoryMiB > 0 {
		setNeed(grown, memoryMiB, memoryOf)
	}
	if timeLimit > 0 {
		setTimeLimit(grown, timeLimit)
	}
	return grown
}

// Amended returns a task as a retry is to run it.
func Amended(task *pb.Template, amendment *pb.Amendment) (*pb.Template, error) {
	amended, err := Sized(task, amendment.Sizing)
	if err != nil {
		return nil, err
	}
	for _, process := range Templates(amended) {
		process.Env = append(process.Env, amendment.Env...)
	}
	return amended, nil
}

// CheckAmendment accepts what a retry may change in a task of those items.
func CheckAmendment(task *pb.Template, items *pb.Items, amendment *pb.Amendment) error {
	if slices.ContainsFunc(SizingTexts(amendment.Sizing), HasPlaceholder) {
		return errors.New("a retry's requests cannot come from columns: change the job, and resume it")
	}
	amended, err := Amended(task, amendment)
	if err != nil {
		return err
	}
	if err := checkTemplate(amended); err != nil {
		return err
	}
	_, err = CommandTemplates(amended, items)
	return err
}
