package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const markup = "<script>alert(1)</script>"

// sample has a pilot that waits 10 minutes in the queue and 2 more for its node, which offers 4 CPUs for 48 minutes.
func sample(t *testing.T) *record.Record {
	const m = time.Minute
	input := jobinput.Input{File: "job", Table: map[string]any{
		"name": markup, "command": []any{markup}, "array": "1-2", "cpus": 2, "mem": "4G",
	}}
	job, err := input.Job()
	if err != nil {
		t.Fatal(err)
	}
	return &record.Record{
		Pilots: []record.Pilot{{ID: 1, Pool: "p", Started: 10 * m, Ended: 60 * m}},
		Nodes: []record.Node{
			{ID: 1, Pilot: 1, Name: markup, Offer: resource.Amount{MilliCPUs: 4000}, Joined: 12 * m, Left: 60 * m},
		},
		Jobs: []*record.Job{{ID: 1, Spec: job, Layout: spec.NewLayout(job), Attempts: []record.Attempt{
			{
				Slot: 0, State: record.Succeeded, Nodes: []uint32{1}, Start: 12 * m, Duration: 30 * m,
				CPUTime: 15 * m, MilliCPUs: 2000, PeakKiB: 1 << 20,
			},
			{
				Slot: 1, State: record.Failed, Nodes: []uint32{1}, Start: 15 * m, Duration: 15 * m,
				CPUTime: 15 * m / 2, MilliCPUs: 2000, Reason: markup,
			},
		}}},
	}
}

func TestTheFigures(t *testing.T) {
	r := sample(t)
	var got []string
	for _, b := range []breakdown{clockBreakdown(r, periodOf(r)), hoursOf(r, cores).breakdown()} {
		for _, p := range b.Parts {
			got = append(got, p.Name+" "+p.Amount)
		}
	}
	rows, _ := usageOf(r)
	u := rows[0]
	got = append(got, fmt.Sprintf("%g CPUs asked, %g used", u.AskedCPUs, u.UsedCPUs))
	got = append(got, fmt.Sprintf("%s asked, %s used, a share of %g", u.AskedMemory, u.Peak, u.MemoryShare))
	want := []string{
		"Queue 10m", "Start-up 2m", "Work 30m", "Idle 18m", "No pilot 0s",
		"Start-up 0.13", "Work 1.0", "Under way 0", "Lost work 0.5", "Idle 1.7",
		"2 CPUs asked, 0.5 used", "4 GiB asked, 1 GiB used, a share of 0.25",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestRunningAttemptsHaveNoMedianAndNoUse(t *testing.T) {
	r := sample(t)
	running := record.Attempt{Slot: 1, State: record.Running, Start: time.Hour, Duration: 9 * time.Hour, MilliCPUs: 2000}
	r.Jobs[0].Attempts = append(r.Jobs[0].Attempts, running, running)
	rows, _ := usageOf(r)
	got := fmt.Sprint(rows[0].Median, rows[0].Oldest, rows[0].Running, rows[0].CPUShare, rows[0].CoreHours)
	if want := "30m0s 9h0m0s 2 0.25 37.5"; got != want {
		t.Errorf("got %s, not %s", got, want)
	}
}

func TestAskedMemoryIsThatOfTheLargestAlternative(t *testing.T) {
	r := sample(t)
	r.Jobs[0].Spec.Groups[0].Template.Alternatives = []*pb.Resources{{MilliCpus: 1000, MemoryMib: 8192}}
	if rows, _ := usageOf(r); rows[0].AskedMemory != "8 GiB" {
		t.Errorf("got %s", rows[0].AskedMemory)
	}
}

func TestThePageIsSmallAndHoldsOnlyText(t *testing.T) {
	large := sample(t)
	for i := range 100_000 {
		start := time.Duration(i) * time.Second
		attempt := record.Attempt{Slot: 1, State: record.Failed, Nodes: []uint32{1, 7}, Start: start}
		large.Jobs[0].Attempts = append(large.Jobs[0].Attempts, attempt)
	}
	for _, r := range []*record.Record{sample(t), large, {}} {
		var page strings.Builder
		if err := Write(&page, markup, r); err != nil || page.Len() > 200_000 {
			t.Fatalf("%v, %d bytes", err, page.Len())
		}
		for _, unwanted := range []string{"<script", "http:", "https:", "src=", "href=", "NaN", "Inf", "ZgotmplZ"} {
			if strings.Contains(page.String(), unwanted) {
				t.Errorf("the page holds %q", unwanted)
			}
		}
	}
}
