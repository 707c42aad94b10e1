// Package browser drives a real Chromium, for the monitor's tests and its benchmark.
package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

const timeout = time.Minute

// Tab is one window.
type Tab struct {
	ctx   context.Context
	Close func()
}

// recordFaults runs before each page's own scripts, and keeps their errors in window.faults.
const recordFaults = `window.faults = [];
addEventListener("error", (e) => faults.push(e.message ?? "cannot load " + (e.target.src ?? e.target.href)), true);
addEventListener("unhandledrejection", (e) => faults.push(String(e.reason)));
addEventListener("securitypolicyviolation", (e) => faults.push(e.violatedDirective + " " + e.blockedURI));`

// Start starts a browser. It refuses where there is a network, since Chromium calls home.
func Start(more ...chromedp.ExecAllocatorOption) (*Tab, error) {
	if err := checkIsolated(); err != nil {
		return nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.WindowSize(1360, 900))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	tab, err := open(allocator)
	tab.Close = stop
	return tab, err
}

func checkIsolated() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, each := range interfaces {
		if each.Flags&net.FlagLoopback == 0 && each.Flags&net.FlagUp != 0 {
			return errors.New("run this through test/browser/isolated.sh, where Chromium has no network")
		}
	}
	return nil
}

// Another opens a further window of the same browser.
func (t *Tab) Another() (*Tab, error) { return open(t.ctx) }

func open(parent context.Context) (*Tab, error) {
	ctx, cancel := chromedp.NewContext(parent)
	script := page.AddScriptToEvaluateOnNewDocumentParams{Source: recordFaults}
	_, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, script)
	return &Tab{ctx, cancel}, err
}

// Run runs an action that has a result.
func Run[T any](t *Tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// Do runs actions in turn.
func (t *Tab) Do(actions ...chromedp.Action[chromedp.Void]) error {
	_, err := Run(t, chromedp.Steps(actions...))
	return err
}

// Await returns when a JavaScript expression is true. The page may be replaced meanwhile.
func (t *Tab) Await(expression string) error {
	for began := time.Now(); time.Since(began) < timeout; time.Sleep(10 * time.Millisecond) {
		if holds, _ := Run(t, chromedp.Evaluate[bool]("Boolean("+expression+")")); holds {
			return nil
		}
	}
	shown, err := Run(t, chromedp.Evaluate[string](`location + "\n" + faults + "\n" + document.body.innerText`))
	return errors.Join(fmt.Errorf("gave up waiting for %s at %s", expression, shown), err)
}

// Shows is the expression for an element that is on the screen and has a text.
func Shows(selector, text string) string {
	const shows = `([selector, text]) => [...document.querySelectorAll(selector)]
		.some((element) => element.checkVisibility() && element.textContent.includes(text))`
	arguments, _ := json.Marshal([]string{selector, text})
	return fmt.Sprintf("(%s)(%s)", shows, arguments)
}
