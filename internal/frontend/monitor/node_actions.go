package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// No action takes a name or a filter, which may mean other nodes by the time that the user has confirmed. A button has
// the numbers of its nodes, and an off is confirmed with the handles that its preview has listed.

// A nodeSet is what a button acts on.
type nodeSet []*pb.Node

// Numbers is for data-nodes.
func (s nodeSet) Numbers() string {
	return strings.Join(view.All(s, func(n *pb.Node) string { return strconv.Itoa(int(n.Id)) }), " ")
}

// Names lists the first few.
func (s nodeSet) Names() string {
	return text.Some(view.All(s, func(n *pb.Node) string { return n.Offer.Name }))
}

// ToDrain and ToUndrain are those that the action would change.
func (s nodeSet) ToDrain() nodeSet   { return s.changeable(false) }
func (s nodeSet) ToUndrain() nodeSet { return s.changeable(true) }

func (s nodeSet) changeable(isDrained bool) nodeSet {
	return slices.DeleteFunc(slices.Clone(s), func(n *pb.Node) bool {
		return n.Closed || isDrained != (n.State == "draining" || n.State == "drained")
	})
}

func numberedNodes(field func(string) string) (conn.Selection, error) {
	var numbers []uint32
	for word := range strings.FieldsSeq(field("nodes")) {
		number, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return conn.Selection{}, conn.Invalidf("%q is no node's number", text.Shorten(word, 40))
		}
		numbers = append(numbers, uint32(number))
	}
	return conn.Numbered(numbers), nil
}

func (m *monitor) drain(ctx context.Context, field func(string) string) (string, error) {
	nodes, err := numberedNodes(field)
	if err != nil {
		return "", err
	}
	names, warnings, err := m.feed.Client.Drain(ctx, nodes, "drained from the monitor")
	return withWarnings("Drained "+describeNodes(names)+".", warnings), err
}

func (m *monitor) undrain(ctx context.Context, field func(string) string) (string, error) {
	nodes, err := numberedNodes(field)
	if err != nil {
		return "", err
	}
	names, warnings, err := m.feed.Client.Undrain(ctx, nodes)
	if len(names) == 0 {
		return withWarnings("There was nothing to undrain.", warnings), err
	}
	return withWarnings("Undrained "+describeNodes(names)+".", warnings), err
}

// offSelection is the handles, once there are any, and else the button's nodes. A pool narrows either, and is paused.
func offSelection(field func(string) string) (selection conn.Selection, err error) {
	if handles := strings.Fields(field("handles")); len(handles) > 0 {
		selection = conn.WithHandles(selection, handles)
	} else {
		selection, err = numberedNodes(field)
	}
	selection.Pool = field("pool")
	return selection, err
}

// An offPreview is what an off would do, in words, and the handles with which to confirm just that.
type offPreview struct {
	Text    string `json:"text"`
	Handles string `json:"handles"`
}

func (m *monitor) serveOffPreview(response http.ResponseWriter, request *http.Request) {
	if m.ReadOnly {
		http.Error(response, "this monitor is read-only", http.StatusForbidden)
		return
	}
	m.probeServer()
	preview, err := m.previewOff(request.Context(), request.PostFormValue)
	if err != nil {
		http.Error(response, err.Error(), statusOf(err))
		return
	}
	response.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(response).Encode(preview)
}

func (m *monitor) previewOff(ctx context.Context, field func(string) string) (offPreview, error) {
	selection, err := offSelection(field)
	if err != nil {
		return offPreview{}, err
	}
	targets, warnings, err := m.feed.Client.Off(ctx, selection, conn.OffOptions{Type: field("type"), DryRun: true})
	if err != nil {
		return offPreview{}, err
	}
	if len(targets) == 0 {
		return offPreview{}, conn.Invalidf("no pilot is left to turn off")
	}
	handles := view.All(targets, func(t view.OffTarget) string { return t.Handle })
	return offPreview{withWarnings("This stops "+describeOff(targets), warnings), strings.Join(handles, " ")}, nil
}

func (m *monitor) off(ctx context.Context, field func(string) string) (string, error) {
	if strings.TrimSpace(field("handles")) == "" {
		return "", conn.Invalidf("an off needs the handles from its preview: load the page again")
	}
	selection, err := offSelection(field)
	if err != nil {
		return "", err
	}
	targets, warnings, err := m.feed.Client.Off(ctx, selection, conn.OffOptions{Type: field("type")})
	return withWarnings("Turned off "+describeOff(targets), warnings), err
}

// describeOff ends a sentence with what stops, and adds one for each fate of running tasks.
func describeOff(targets []view.OffTarget) string {
	var nodes, pilots, fates []string
	tasks := map[string]int{}
	for _, target := range targets {
		nodes = append(nodes, target.Nodes...)
		if target.Pilot != nil {
			pilots = append(pilots, fmt.Sprint("#", *target.Pilot))
		}
		fate := fateOfTasks(target)
		if target.Running > 0 && tasks[fate] == 0 {
			fates = append(fates, fate)
		}
		tasks[fate] += target.Running
	}
	described := describeNodes(nodes)
	if len(pilots) > 0 {
		described = fmt.Sprintf("%s (%s) and %s", text.Count(len(pilots), "pilot"), text.Some(pilots), described)
	}
	if len(fates) == 0 {
		return described + ". No task runs there."
	}
	for _, fate := range fates {
		described += fmt.Sprintf(". %s %s", text.Count(tasks[fate], "running task"), fate)
	}
	return described + "."
}

func fateOfTasks(target view.OffTarget) string {
	if target.EvictsInSeconds == nil {
		return "will finish first, however long that takes"
	}
	left := time.Duration(*target.EvictsInSeconds * float64(time.Second)).Round(time.Second)
	if left == 0 {
		return "will be evicted at once, to run again elsewhere"
	}
	return "will be evicted in " + formatDuration(left) + ", unless finished by then"
}

func withWarnings(outcome string, warnings []string) string {
	return strings.Join(append([]string{outcome}, view.All(warnings, capital)...), "\n")
}

func describeNodes(names []string) string {
	if len(names) == 0 {
		return "no node"
	}
	return fmt.Sprintf("%s (%s)", text.Count(len(names), "node"), text.Some(names))
}
