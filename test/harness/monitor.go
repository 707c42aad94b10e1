package harness

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"strings"
)

// Monitor is a running `muster monitor` or `muster cluster pages`.
type Monitor struct {
	*Command
	// Origin has no slash at its end.
	Origin, Token string
	// Transport trusts the workspace's certificates.
	Transport *http.Transport
}

// Monitor starts one on a free port, unless the flags name another.
func (u *User) Monitor(flags ...string) Monitor {
	u.T.Helper()
	return u.Serve(append([]string{"monitor", "--port", "0"}, flags...)...)
}

// Serve starts a muster command that prints an address with a token.
func (u *User) Serve(arguments ...string) Monitor {
	u.T.Helper()
	c := u.Start(append([]string{"muster"}, arguments...)...)
	u.Await("the monitor's address", func() bool { return c.Exited() || strings.HasSuffix(c.Stdout(), "\n") })
	origin, token, found := strings.Cut(strings.TrimSpace(c.Stdout()), "/?token=")
	if !found {
		u.T.Fatalf("the monitor has printed %q and %q", c.Stdout(), c.Stderr())
	}
	trusted := x509.NewCertPool()
	if strings.HasPrefix(origin, "https:") {
		trusted.AppendCertsFromPEM(c.announcedCertificate())
	}
	return Monitor{c, origin, token, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
}

// announcedCertificate reads the file that a monitor with TLS tells its user to trust.
func (c *Command) announcedCertificate() []byte {
	c.user.T.Helper()
	c.AwaitStderr("fingerprint")
	_, rest, _ := strings.Cut(c.Stderr(), "the certificate to trust is ")
	file, _, _ := strings.Cut(rest, ", with")
	certificate, err := os.ReadFile(file)
	c.user.Check(err)
	return certificate
}

// Ask returns the status, and the body or where it redirects to. headers are names and values in turn.
func (m Monitor) Ask(method, path, form string, headers ...string) (int, string) {
	m.user.T.Helper()
	request, err := http.NewRequest(method, m.Origin+path, strings.NewReader(form))
	m.user.Check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := m.Transport.RoundTrip(request)
	m.user.Check(err)
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusSwitchingProtocols {
		return response.StatusCode, ""
	}
	if location := response.Header.Get("Location"); location != "" {
		return response.StatusCode, location
	}
	body, err := io.ReadAll(response.Body)
	m.user.Check(err)
	return response.StatusCode, string(body)
}

// AskForWebSocket returns the status that a page from the origin gets when it opens a WebSocket.
func (m Monitor) AskForWebSocket(path, origin string) int {
	m.user.T.Helper()
	status, _ := m.Ask("GET", path, "", "Connection", "Upgrade", "Upgrade", "websocket", "Origin", origin,
		"Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==")
	return status
}

// Get has the token, and must succeed.
func (m Monitor) Get(path string) string {
	m.user.T.Helper()
	status, body := m.Ask("GET", path, "", "Authorization", "Bearer "+m.Token)
	if status != http.StatusOK {
		m.user.T.Fatalf("%s gave %d: %s", path, status, body)
	}
	return body
}

// Await waits until an answer has all the parts, and returns it.
func (m Monitor) Await(path string, parts ...string) (body string) {
	m.user.T.Helper()
	for _, part := range parts {
		m.user.Await(part+" in "+path, func() bool {
			body = m.Get(path)
			return strings.Contains(body, part)
		})
	}
	return body
}
