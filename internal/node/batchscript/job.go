package batchscript

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// NoIndex is what Slurm writes for the index of a job that is no array.
const NoIndex = 4294967294

// A Job is one running task of a batch script.
type Job struct {
	// ID is the task's own. ArrayID is the same if it is no array's.
	ID, ArrayID uint32
	Index       int64
	Name        []byte
	Append      bool
	// These are as in pb.Script.
	Ranks, CPUsPerRank, GPUsPerRank, CPUs int

	Nodes []Node
	// Here is this host's place among the Nodes, and Key is their secret.
	Here int
	Key  []byte
}

// A Node is one of a job's.
type Node struct {
	// Name leads to the node. Address is where its process listens.
	Name, Address string
	// GPUs are as their variable names them.
	GPUVariable string
	GPUs        []string
}

// ownNode describes this host. Scripts connect to the names that they are given, and muster's need not be hosts'.
func ownNode(variables taskenv.Variables) Node {
	n := Node{Name: variables[taskenv.Node]}
	host, _ := os.Hostname()
	isHostName := n.Name == host || strings.HasPrefix(host, n.Name+".") || n.Name == variables["SLURMD_NODENAME"]
	if !isHostName {
		n.Name = cmp.Or(variables[taskenv.Address], host)
	}
	for _, name := range resource.GPUVariables {
		if variables[name] != "" && n.GPUVariable == "" {
			n.GPUVariable, n.GPUs = name, strings.Split(variables[name], ",")
		}
	}
	return n
}

func (j *Job) nodeList(nodes []int) string {
	var names []string
	for _, i := range nodes {
		names = append(names, j.Nodes[i].Name)
	}
	return strings.Join(names, ",")
}

func upTo(count int) (numbers []int) {
	for i := range count {
		numbers = append(numbers, i)
	}
	return numbers
}

// spread divides ranks among nodes as evenly as can be, with the more in front.
func spread(ranks, nodes int) []int {
	counts := make([]int, nodes)
	for i := range counts {
		counts[i] = (ranks + nodes - 1 - i) / nodes
	}
	return counts
}

// formatCounts writes a number for each node as Slurm does, such as 2(x3),1.
func formatCounts(counts []int) string {
	var runs []string
	for start, end := 0, 0; start < len(counts); start = end {
		for end < len(counts) && counts[end] == counts[start] {
			end++
		}
		run := strconv.Itoa(counts[start])
		if end-start > 1 {
			run += fmt.Sprintf("(x%d)", end-start)
		}
		runs = append(runs, run)
	}
	return strings.Join(runs, ",")
}

// A Place is what a file's name may say of its writer, beside the job.
type Place struct {
	// Step is a number, or "batch".
	Step       string
	Rank, Node int
	Host       string
}

var fileNameField = lazy.Regexp(`%(\d*)(.?)`)

// FileName fills in a pattern of --output, --error or --input.
func (j *Job) FileName(pattern string, at Place) string {
	if strings.Contains(pattern, `\`) {
		return strings.NewReplacer(`\\`, `\`, `\`, "").Replace(pattern)
	}
	numbers := map[string]int64{
		"A": int64(j.ArrayID), "a": j.Index, "b": j.Index % 10, "j": int64(j.ID), "J": int64(j.ID),
		"n": int64(at.Node), "t": int64(at.Rank),
	}
	short, _, _ := strings.Cut(at.Host, ".")
	words := map[string]string{"%": "%", "N": short, "s": at.Step, "u": batch.UserName(), "x": string(j.Name)}
	if at.Step != batchStep {
		delete(numbers, "J")
		words["J"] = fmt.Sprint(j.ID, ".", at.Step)
	}
	return fileNameField().ReplaceAllStringFunc(pattern, func(field string) string {
		const widest = 10
		parts := fileNameField().FindStringSubmatch(field)
		width, _ := strconv.Atoi(parts[1])
		if number, isKnown := numbers[parts[2]]; isKnown {
			return fmt.Sprintf("%0*d", min(width, widest), number)
		}
		if word, isKnown := words[parts[2]]; isKnown {
			return word
		}
		return field
	})
}
