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

// hostPrefix, then HOST:PORT, starts the path of the pages of a worker or a driver.
const hostPrefix = "/at/"

// link matches a link in Spark's HTML, or one to an executor's log in its JSON.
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
			message := fmt.Sprintf("The cluster's pages at %s do not answer: %v", request.URL.Host, err)
			http.Error(response, message, http.StatusBadGateway)
		},
	}, nil
}

// splitPath returns no host for a path of the head's.
func splitPath(path string) (host, rest string) {
	rest, found := strings.CutPrefix(path, hostPrefix)
	if !found {
		return "", path
	}
	host, rest, _ = strings.Cut(rest, "/")
	return host, "/" + rest
}

// route sends a request to the host that its path names, or else to the head.
func route(r *httputil.ProxyRequest, head string) {
	host, path := splitPath(r.In.URL.Path)
	// The script of Spark's log page asks for more lines at the root.
	asksForLog := host == "" && strings.TrimSuffix(path, "/") == "/log"
	if referrer, err := url.Parse(r.In.Referer()); err == nil && asksForLog {
		host, _ = splitPath(referrer.Path)
	}
	if host == "" {
		host = head
	} else {
		// Spark starts its own paths with this.
		r.Out.Header.Set("X-Forwarded-Context", hostPrefix+host)
	}
	r.Out.URL.Scheme = "https"
	r.Out.URL.Host = host
	r.Out.URL.Path = path
	r.Out.Host = host
	// Tokens stay here. The origin would not match the host, and the answer must be readable for its links.
	for _, name := range []string{"Cookie", "Authorization", "Referer", "Origin", "Accept-Encoding"} {
		r.Out.Header.Del(name)
	}
	if query := r.Out.URL.Query(); query.Has("token") {
		query.Del("token")
		r.Out.URL.RawQuery = query.Encode()
	}
}

// rewriteRedirect keeps a redirection to the head, or to the host that has answered, under the proxy's address.
func rewriteRedirect(response *http.Response, head string) {
	target, err := response.Location()
	if err != nil {
		return
	}
	switch target.Host {
	case head:
		response.Header.Set("Location", target.RequestURI())
	case response.Request.URL.Host:
		response.Header.Set("Location", hostPrefix+target.Host+target.RequestURI())
	}
}

// rewriteLinks makes an answer's links to the cluster's hosts lead through the proxy.
func rewriteLinks(response *http.Response, head string) error {
	rewriteRedirect(response, head)
	kind := response.Header.Get("Content-Type")
	hasLinks := strings.Contains(kind, "html") || strings.Contains(kind, "json")
	// The body of a WebSocket never ends.
	if response.StatusCode != http.StatusOK || !hasLinks {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	body = link().ReplaceAll(body, []byte("${1}"+hostPrefix+"${2}/"))
	response.Body = io.NopCloser(bytes.NewReader(body))
	response.Header.Del("Content-Length")
	return err
}
