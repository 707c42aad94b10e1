// Package kubernetes runs each pilot as a pod, through kubectl. The image needs only sh and the usual tools.
package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	ownLabel = "app.kubernetes.io/managed-by"
	// container is fixed, since --overrides must name the one that it changes.
	container = "pilot"
	folder    = "/muster"
	// startMark is in a pod's log once it has its files.
	startMark = "muster: the pilot has its files\n"
	// slack covers pulling the image. Kubernetes ends a pod that has outlived its time by more.
	slack = 30 * time.Minute
)

// System implements batch.System. A job's id is its pod's name, which is its tag.
type System struct{}

var (
	_ batch.Commanded = System{}
	_ batch.Prompt    = System{}
	_ batch.Contained = System{}
)

func (System) Name() string          { return "kubernetes" }
func (System) SubmitCommand() string { return "kubectl" }
func (System) Prompt()               {}

func (System) InImage(*pb.PoolSpec) bool { return true }

var reserved = []batch.Reserved{
	{Names: []string{"--command"}, Why: "use --setup"},
	{Names: []string{"--restart"}, Why: "the pool replaces a pilot that ends"},
	{Names: []string{"-o", "--output"}, Why: "muster reads kubectl's output"},
	{Names: []string{"--dry-run"}, Why: "put it before --"},
	{Names: []string{"--token"}, Why: "others could read it; keep it in a kubeconfig"},
	{Names: []string{"--password"}, Why: "others could read it; keep it in a kubeconfig"},
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	native := text.Strings(pool.NativeArguments)
	if len(options(native, "--image")) == 0 {
		return nil, errors.New("a Kubernetes pool needs an image, as in `-- --image=python:3.13`; " +
			"what follows -- goes to `kubectl run`")
	}
	const rules = batch.NeedsTime | batch.OneNode
	err := errors.Join(rules.Check("Kubernetes", pool), batch.CheckNative("kubectl", native, true, reserved))
	return batch.RequestedOrDefault(pool), err
}

func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return batch.RequestedOrDefault(pool), time.Duration(pool.TimeLimit)
}

// options returns the named options with their values.
func options(words []string, names ...string) (found []string) {
	for i, word := range words {
		name, _, attached := strings.Cut(word, "=")
		switch {
		case !slices.Contains(names, name):
		case attached:
			found = append(found, word)
		case i+1 < len(words):
			found = append(found, word+"="+words[i+1])
		}
	}
	return found
}

// kubectl is the command with the pool's choice of cluster and namespace.
func kubectl(pool *pb.PoolSpec, words ...string) []string {
	choice := options(text.Strings(pool.GetNativeArguments()),
		"--kubeconfig", "--context", "--cluster", "--user", "--namespace", "-n", "--server", "-s", "--as", "--as-group",
		"--certificate-authority", "--client-certificate", "--client-key")
	return slices.Concat([]string{"kubectl"}, choice, words)
}

// draftCommand prints the pod that the user's arguments describe.
func draftCommand(pool *pb.PoolSpec) []string {
	words := []string{
		"kubectl", "run", container, "--dry-run=client", "--output=json", "--restart=Never", "--override-type=strategic",
	}
	return append(words, text.Strings(pool.NativeArguments)...)
}

type object = map[string]any

// within returns a nested object, which it adds if need be.
func within(parent object, names ...string) object {
	for _, name := range names {
		child, ok := parent[name].(object)
		if !ok {
			child = object{}
			parent[name] = child
		}
		parent = child
	}
	return parent
}

func appendTo(parent object, name string, item object) {
	list, _ := parent[name].([]any)
	parent[name] = append(list, item)
}

func setDefault(parent object, name string, value any) {
	if _, set := parent[name]; !set {
		parent[name] = value
	}
}

// complete makes a pilot of a pod. Its container waits for the files, which Query sends once it runs.
func complete(pod object, launch batch.Launch) string {
	within(pod, "metadata")["name"] = launch.Tag
	within(pod, "metadata", "labels")[ownLabel] = "muster"
	spec := within(pod, "spec")
	spec["activeDeadlineSeconds"] = batch.Seconds(launch.Pool) + int64(slack.Seconds())
	setDefault(spec, "automountServiceAccountToken", false)
	setDefault(spec, "terminationGracePeriodSeconds", 45)
	setDefault(within(spec, "nodeSelector"), "kubernetes.io/os", "linux")
	setDefault(within(spec, "nodeSelector"), "kubernetes.io/arch", runtime.GOARCH)
	appendTo(spec, "volumes", object{"name": "muster", "emptyDir": object{}})
	containers, _ := spec["containers"].([]any)
	for _, item := range containers {
		if own, _ := item.(object); own["name"] == container {
			completeContainer(own, launch)
		}
	}
	data, _ := json.MarshalIndent(pod, "", "  ")
	return string(data) + "\n"
}

func completeContainer(own object, launch batch.Launch) {
	script := fmt.Sprintf("trap exit TERM; cd %s; until [ -x muster ]; do sleep 0.2 || sleep 1; done; echo %s; exec %s",
		folder, text.ShellJoin(strings.TrimSpace(startMark)), text.ShellJoin(batch.Unpacked.Command(launch.Tag)...))
	own["command"] = []string{"sh", "-c", script}
	delete(own, "args")
	appendTo(own, "volumeMounts", object{"name": "muster", "mountPath": folder})
	requested := batch.RequestedOrDefault(launch.Pool)
	for _, kind := range []string{"requests", "limits"} {
		amounts := within(own, "resources", kind)
		setDefault(amounts, "cpu", fmt.Sprintf("%dm", requested.MilliCpus))
		setDefault(amounts, "memory", fmt.Sprintf("%dMi", requested.MemoryMib))
		if requested.MilliGpus > 0 && !batch.Mentions(text.Strings(launch.Pool.NativeArguments), ".com/gpu\"") {
			amounts["nvidia.com/gpu"] = requested.MilliGpus / units.Milli
		}
	}
	if !asksForDevices(within(own, "resources")) {
		// NVIDIA's runtime shows a CUDA image all the host's GPUs, which are other pods'. The user's own variables come
		// later, and so win.
		variables, _ := own["env"].([]any)
		own["env"] = append([]any{object{"name": "CUDA_VISIBLE_DEVICES", "value": ""}}, variables...)
	}
}

// asksForDevices reports whether a container has a claim, or a limit on a resource of some maker's.
func asksForDevices(resources object) bool {
	for name := range within(resources, "limits") {
		if strings.Contains(name, "/") {
			return true
		}
	}
	return resources["claims"] != nil
}

func (System) Preview(launch batch.Launch) string {
	pod := object{"spec": object{"containers": []any{object{"name": container}}}}
	return text.ShellJoin(draftCommand(launch.Pool)...) + "\n# muster adds this to what that prints:\n" +
		batch.HereDocument(kubectl(launch.Pool, "create", "--filename=-"), complete(pod, launch))
}

func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	words, restore := hideValues(draftCommand(launch.Pool))
	draft, err := batch.Run(ctx, launch.Env, "", words...)
	if err != nil {
		return "", err
	}
	var pod object
	if err := json.Unmarshal([]byte(restore.Replace(draft)), &pod); err != nil || pod == nil {
		return "", fmt.Errorf("kubectl's answer cannot be read: %.200q", draft)
	}
	create := kubectl(launch.Pool, "create", "--filename=-")
	if _, err := batch.Run(ctx, launch.Env, complete(pod, launch), create...); err != nil {
		return "", err
	}
	return launch.Tag, nil
}
