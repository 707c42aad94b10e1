//go:build browser

package browser

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/muster-hpc/muster/test/harness"
)

// This is here since only this package's tests have a network of their own, in which they may listen widely.
func TestBeyondLoopbackTheMonitorUsesTLS(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("submit", "--name", "first", "true")
	u.Monitor("--listen", "0.0.0.0").Stop()
	host := strings.TrimSpace(u.Run("uname", "-n"))
	public := u.Read("ws/monitor-" + host + ".crt")
	block, rest := pem.Decode([]byte(public))
	u.Equal(string(rest), "")
	certificate, err := x509.ParseCertificate(block.Bytes)
	u.Check(err)

	// A later monitor has the same certificate.
	m := u.Monitor("--listen", "0.0.0.0")
	u.Equal(u.Read("ws/monitor-"+host+".crt"), public)
	address, err := url.Parse(m.Origin)
	u.Check(err)
	u.Equal([]string{address.Scheme, address.Hostname()}, []string{"https", host})
	local := "127.0.0.1:" + address.Port()

	// This trusts the certificate as Prometheus does with a ca_file.
	m.Transport.TLSClientConfig.ServerName = host
	scraper := &http.Client{Transport: m.Transport}
	response, err := scraper.Get("https://" + local + "/metrics?token=" + m.Token)
	u.Check(err)
	u.Check(response.Body.Close())
	u.Equal([]any{response.StatusCode, response.Cookies()[0].Secure}, []any{200, true})
	m.Origin = "http://" + local
	status, _ := m.Ask("GET", "/metrics", "")
	u.Equal(status, 400)

	key := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	trustKey := chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(key[:]))
	tab, err := Start(trustKey)
	u.Check(err)
	t.Cleanup(tab.Close)
	m.Origin = "https://" + local
	v := &visit{u, m, tab}
	v.do(chromedp.Navigate(m.Origin + "/?token=" + m.Token))
	v.open("/jobs")
	v.sees("#job-1", "first")
	u.Muster("submit", "--name", "pushed", "true")
	v.sees("#job-2", "pushed")
	v.open("/cluster")
	v.await(`document.body.innerText.includes("` + m.Origin + `/logs?client_id=")`)
}
