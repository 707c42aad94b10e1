package mesos

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// timeout bounds one call.
	timeout          = 20 * time.Second
	defaultHeartbeat = 15 * time.Second
	// missedHeartbeats is the number that Mesos's manual suggests.
	missedHeartbeats = 5
	maxRedirects     = 5
	maxEventBytes    = 64 << 20
	streamHeader     = "Mesos-Stream-Id"
)

var (
	errRemoved  = errors.New("the framework has been removed")
	errNoAnswer = errors.New("it does not answer")
)

// transport uses no proxy. It keeps no idle connections either, as a call on a stale one would cost the subscription.
var transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true}

// connection is one subscription. One goroutine may read events while others send calls.
type connection struct {
	endpoint          *url.URL
	framework, stream string
	// ctx lasts as long as the stream, and its cause says why that ended.
	ctx     context.Context
	abort   context.CancelCauseFunc
	records *bufio.Reader
	timeout time.Duration
}

// subscribe starts a new framework, or takes over the one with that id. ctx does not bound the connection's life.
func subscribe(ctx context.Context, m master, info object, framework string) (_ *connection, err error) {
	c := &connection{framework: framework, timeout: timeout}
	c.endpoint, err = m.find(ctx)
	if err != nil {
		return nil, err
	}
	c.ctx, c.abort = context.WithCancelCause(context.Background())
	stopWatching := context.AfterFunc(ctx, func() { c.abort(context.Cause(ctx)) })
	defer stopWatching()
	timer := time.AfterFunc(timeout, func() { c.abort(errNoAnswer) })
	defer timer.Stop()
	if err := c.open(info); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *connection) open(info object) error {
	for range maxRedirects {
		response, err := c.post(c.ctx, "SUBSCRIBE", object{"framework_info": info})
		if err != nil {
			return err
		}
		context.AfterFunc(c.ctx, func() { _ = response.Body.Close() })
		switch response.StatusCode {
		case http.StatusTemporaryRedirect:
			c.endpoint, err = redirected(c.endpoint, response.Header.Get("Location"))
			if err != nil {
				return err
			}
		case http.StatusOK:
			c.stream = response.Header.Get(streamHeader)
			c.records = bufio.NewReader(response.Body)
			return c.readSubscribed()
		default:
			return refusal(response)
		}
	}
	return errors.New("the masters redirect to each other, and none leads")
}

// redirected reads //HOST:PORT/PATH, which masters send, and HOST:PORT, which their manual shows.
func redirected(from *url.URL, location string) (*url.URL, error) {
	if !strings.Contains(location, "://") && !strings.HasPrefix(location, "/") {
		location = "//" + location
	}
	to, err := from.Parse(location)
	if err != nil || to.Host == "" {
		return nil, fmt.Errorf("it redirects to %q, which is no address", quote(location))
	}
	if to.Path == "" || to.Path == "/" {
		to.Path = schedulerPath
	}
	return to, nil
}

func (c *connection) readSubscribed() error {
	first, err := c.next()
	if err != nil {
		return err
	}
	c.framework = first.Subscribed.FrameworkID.Value
	if c.framework == "" {
		return fmt.Errorf("its first event is %q, with no framework id", quote(first.Type))
	}
	c.timeout = missedHeartbeats * defaultHeartbeat
	if seconds := first.Subscribed.Heartbeat; seconds > 0 {
		c.timeout = time.Duration(missedHeartbeats * seconds * float64(time.Second))
	}
	return nil
}

func (c *connection) close() { c.abort(nil) }

// readEvents passes on events until the stream ends.
func (c *connection) readEvents(events chan<- event) {
	for c.ctx.Err() == nil {
		e, err := c.next()
		if err != nil {
			c.abort(err)
			return
		}
		select {
		case events <- e:
		case <-c.ctx.Done():
		}
	}
}

// next reads one RecordIO frame. An ERROR event is an error.
func (c *connection) next() (e event, err error) {
	timer := time.AfterFunc(c.timeout, func() { c.abort(errNoAnswer) })
	defer timer.Stop()
	line, err := c.records.ReadSlice('\n')
	if err != nil {
		return e, c.broken(err)
	}
	size, err := strconv.Atoi(string(line[:len(line)-1]))
	isSize := err == nil && size >= 0 && size <= maxEventBytes
	if !isSize {
		return e, errors.New("its answer is not a stream of Mesos events")
	}
	record := make([]byte, size)
	if _, err := io.ReadFull(c.records, record); err != nil {
		return e, c.broken(err)
	}
	if err := json.Unmarshal(record, &e); err != nil {
		return e, fmt.Errorf("it sent an event that cannot be read: %w", err)
	}
	switch {
	case e.Type == "ERROR" && strings.Contains(e.Error.Message, "Framework has been removed"):
		return e, errRemoved
	case e.Type == "ERROR":
		return e, errors.New(quote(e.Error.Message))
	}
	return e, nil
}

func (c *connection) broken(err error) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return fmt.Errorf("its stream of events broke off: %w", err)
}

// send makes a call, whose body may be nil.
func (c *connection) send(ctx context.Context, kind string, body object) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errNoAnswer)
	defer cancel()
	response, err := c.post(ctx, kind, body)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusAccepted {
		return fmt.Errorf("%s: %w", kind, refusal(response))
	}
	return nil
}

// post does without an http.Client, which refuses a Location such as 10.0.0.1:5050.
func (c *connection) post(ctx context.Context, kind string, body object) (*http.Response, error) {
	call := object{"type": kind}
	if body != nil {
		call[strings.ToLower(kind)] = body
	}
	if c.framework != "" {
		call["framework_id"] = id{c.framework}
	}
	data, err := json.Marshal(call)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint.String(), bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	if c.stream != "" {
		request.Header.Set(streamHeader, c.stream)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("it cannot be reached: %w", err)
	}
	return response, nil
}

func refusal(response *http.Response) error {
	if response.StatusCode == http.StatusUnauthorized {
		return errors.New("it wants frameworks to authenticate, which muster cannot do")
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
	return fmt.Errorf("it answered %s", quote(response.Status+" "+strings.TrimSpace(string(body))))
}
