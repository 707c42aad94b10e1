package cluster

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// at, then HOST:PORT, starts the path of the pages of a worker or a driver.
const at = "/at/"

// link matches one in Spark's HTML, or to an executor's log in its JSON.
var link = lazy.Regexp(`(href="|"std(?:out|err)" ?: ?")https://([\w.:\[\]-]+:\d+)/?`)

// Proxy puts all of a cluster's pages under one address, for a browser that lacks the cluster's certificate. It talks
// only to servers that have that certificate. The caller must keep other users and other sites out.
func Proxy(view *pb.ClusterView) (http.Handler, error) {
	kind, err := framework.ClusterNamed(view.Framework)
	if err != nil {
		return nil, err
	}
	pages, err := framework.PagesOf(kind, view.Secret)
	if err != nil {
		return nil, err
	}
	head := hostPort(view.Notice.GetDashboard())
	return &httputil.ReverseProxy{
		Transport:      pages.Transport,
		Rewrite:        func(r *httputil.ProxyRequest) { route(r, head) },
		ModifyResponse: func(response *http.Response) error { return rewriteLinks(response, head) },
		ErrorHandler: func(response http.ResponseWriter, request *http.Request, err error) {
			http.Error(response, fmt.Sprintf("The cluster's pages at %s do not answer: %v", request.URL.Host, err), http.StatusBadGateway)
		},
	}, nil
}

// splitPath returns no host for a path of the head's.
func splitPath(path string) (host, rest string) {
	rest, found := strings.CutPrefix(path, at)
	if !found {
		return "", path
	}
	host, rest, _ = strings.Cut(rest, "/")
	return host, "/" + rest
}

func route(r *httputil.ProxyRequest, head string) {
	host, path := splitPath(r.In.URL.Path)
	// The script of Spark's log page asks for more lines at the root.
	if referrer, err := url.Parse(r.In.Referer()); err == nil && host == "" && strings.TrimSuffix(path, "/") == "/log" {
		host, _ = splitPath(referrer.Path)
	}
	if host == "" {
		host = head
	} else {
		// Spark starts its own paths with this.
		r.Out.Header.Set("X-Forwarded-Context", at+host)
	}
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.Path, r.Out.Host = "https", host, path, host
	// Tokens stay here. The origin would not match the host, and the answer must be readable for its links.
	for _, name := range []string{"Cookie", "Authorization", "Referer", "Origin", "Accept-Encoding"} {
		r.Out.Header.Del(name)
	}
	if query := r.Out.URL.Query(); query.Has("token") {
		query.Del("token")
		r.Out.URL.RawQuery = query.Encode()
	}
}

func rewriteLinks(response *http.Response, head string) error {
	if target, err := response.Location(); err == nil && target.Host == head {
		response.Header.Set("Location", target.RequestURI())
	} else if err == nil && target.Host == response.Request.URL.Host {
		response.Header.Set("Location", at+target.Host+target.RequestURI())
	}
	kind := response.Header.Get("Content-Type")
	hasLinks := strings.Contains(kind, "html") || strings.Contains(kind, "json")
	// The body of a WebSocket never ends.
	if response.StatusCode != http.StatusOK || !hasLinks {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(link().ReplaceAll(body, []byte("${1}"+at+"${2}/"))))
	response.Header.Del("Content-Length")
	return err
}
