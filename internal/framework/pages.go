package framework

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/muster-hpc/muster/internal/transport/wire"
)

// Pages reaches a cluster's web pages. If the cluster has a secret, they answer only a client that shows its
// certificate.
type Pages struct {
	// TLS serves either end. It is nil if anyone may use the cluster.
	TLS *tls.Config
	// Transport goes past any proxy in the environment, which would not know the node.
	Transport *http.Transport
}

// PagesOf returns the way to a cluster's pages. The secret is empty if anyone may use the cluster.
func PagesOf(cluster Cluster, secret []byte) (Pages, error) {
	pages := Pages{Transport: &http.Transport{TLSHandshakeTimeout: pageTimeout, IdleConnTimeout: pageTimeout}}
	if len(secret) == 0 {
		return pages, nil
	}
	certificate, err := cluster.Certificate(secret)
	if err != nil || certificate == nil {
		return pages, err
	}
	credentials, err := wire.ParseCredentials(certificate)
	if err != nil {
		return pages, err
	}
	pages.TLS = credentials.TLS()
	pages.Transport.TLSClientConfig = credentials.TLS()
	return pages, nil
}

const pageTimeout = 10 * time.Second

func (p Pages) getJSON(ctx context.Context, url string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := p.Transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	// Only a connection that has been read to its end is used again, which saves the head a handshake.
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// dashboard is the address of a head's pages.
func (l Location) dashboard() string {
	if len(l.Secret) == 0 {
		return l.url("http", l.SparePort)
	}
	return l.url("https", l.SparePort)
}
