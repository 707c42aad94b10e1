package mesos

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster-hpc/muster/internal/batch"
	standin "github.com/muster-hpc/muster/test/standin/mesos"
)

// These are the cases that the stand-in master does not produce.

func TestReservedResourcesGoFirst(t *testing.T) {
	const (
		free     = `{"allocation_info":{"role":"a"},"name":"cpus","role":"*","scalar":{"value":%v},"type":"SCALAR"}`
		reserved = `{"name":"cpus","reservation":{"principal":"p"},"role":"a","scalar":{"value":%v},"type":"SCALAR"}`
	)
	var o offer
	offered := fmt.Appendf(nil, `{"resources":[`+free+`,{"name":"ports","type":"RANGES"},`+reserved+`]}`, 0.3, 0.3)
	check(t, json.Unmarshal(offered, &o))
	for _, want := range []string{
		fmt.Sprintf("["+reserved+"]", 0.2),
		fmt.Sprintf("["+reserved+","+free+"]", 0.1, 0.1),
		fmt.Sprintf("["+free+"]", 0.2),
		"null",
	} {
		got, err := json.Marshal(o.take(amounts{"cpus": 200}))
		check(t, err)
		equal(t, string(got), want)
	}
}

func TestLostLaunchIsRepeatedOnce(t *testing.T) {
	f := newFramework(batch.Launch{Pool: poolOf(1), Tag: "a"})
	only := f.tasks[0]
	unknown := status{TaskID: id{"a.0"}, State: "TASK_LOST", Reason: reconciled}
	only.launched = true
	f.update(status{TaskID: id{"a.0"}, AgentID: id{"x"}, State: "TASK_LOST", Reason: "REASON_INVALID_OFFERS"})
	equal(t, f.wantsOffers(), true)
	only.launched = true
	only.unconfirmed = true
	f.update(unknown)
	equal(t, f.wantsOffers(), true)
	only.launched = true
	f.update(unknown)
	equal(t, []bool{f.wantsOffers(), f.finished()}, []bool{false, false})
	f.restore(nil, false)
	f.update(unknown)
	equal(t, f.finished(), true)
}

func TestRedirects(t *testing.T) {
	leader := standin.Start(t, nil, small).Address()
	for _, location := range []string{leader, "//" + leader, "http://" + leader + schedulerPath, schedulerPath} {
		follower := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", location)
			w.WriteHeader(http.StatusTemporaryRedirect)
		}))
		defer follower.Close()
		p := newPilot(t, poolOf(1, "--master", follower.URL))
		if location != schedulerPath {
			p.submit().cancel()
		} else {
			_, err := System{}.Submit(t.Context(), p.Launch)
			refused(t, err, "none leads")
		}
	}
}

func TestMissedHeartbeats(t *testing.T) {
	var subscriptions atomic.Int32
	silent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if call, _ := io.ReadAll(r.Body); !strings.Contains(string(call), "SUBSCRIBE") {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		subscriptions.Add(1)
		const first = `{"type":"SUBSCRIBED","subscribed":{"framework_id":{"value":"f"},"heartbeat_interval_seconds":0.01}}`
		_, _ = fmt.Fprintf(w, "%d\n%s", len(first), first)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(silent.Close)
	p := newPilot(t, poolOf(1, "--master", silent.URL)).submit()
	p.await(batch.Unclear, "does not answer")
	await(t, "another subscription", func() bool { return subscriptions.Load() > 1 })
	p.cancel()
}

func FuzzEvents(f *testing.F) {
	var stream string
	for _, record := range []string{
		`{"type":"SUBSCRIBED","subscribed":{"framework_id":{"value":"f"}}}`,
		`{"offers":{"offers":[{"resources":[{"name":"cpus","scalar":{"value":4}},` +
			`{"name":"mem","scalar":{"value":9000}}]}]}}`,
		`{"update":{"status":{"task_id":{"value":"a.0"},"state":"TASK_FAILED"}}}`,
	} {
		stream += fmt.Sprintf("%d\n%s", len(record), record)
	}
	f.Add(stream)
	f.Fuzz(func(t *testing.T, stream string) {
		c := &connection{records: bufio.NewReader(strings.NewReader(stream)), timeout: timeout}
		c.ctx, c.abort = context.WithCancelCause(t.Context())
		pilot := newFramework(batch.Launch{Pool: poolOf(2), Tag: "a"})
		for err := c.readSubscribed(); err == nil; {
			var e event
			e, err = c.next()
			pilot.update(e.Update.Status)
			for _, o := range e.Offers.Offers {
				if placed := pilot.place(o, func(string, []object) object { return object{} }); len(placed) > 2 {
					t.Fatal(placed)
				}
			}
			pilot.status("*")
		}
	})
}
