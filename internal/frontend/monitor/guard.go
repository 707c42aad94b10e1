package monitor

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/disk"
)

const (
	leastToken = 20
	cookieLife = 30 * 24 * 3600
	// Widths of bars are in style attributes. Nothing else inline is allowed, and nothing from elsewhere.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// KeepToken returns the token in a file, which it makes if need be, so that open pages and scrapers outlive a
// monitor. Where it cannot, the token lasts for this run.
func KeepToken(path string) string {
	token := rand.Text()
	_ = disk.Create(path, strings.NewReader(token+"\n"))
	if kept, _ := os.ReadFile(path); len(strings.TrimSpace(string(kept))) >= leastToken {
		return strings.TrimSpace(string(kept))
	}
	return token
}

// Guard lets through only requests that have the token.
func Guard(token string, next http.Handler) http.Handler {
	accepts := func(given string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1 }
	// Cookies know no ports, and several monitors may be open on one host.
	hash := sha256.Sum256([]byte(token))
	cookieName := fmt.Sprintf("muster-%x", hash[:4])
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		header := response.Header()
		header.Set("Referrer-Policy", "same-origin")
		scheme, bearer, _ := strings.Cut(request.Header.Get("Authorization"), " ")
		switch {
		case accepts(request.URL.Query().Get("token")):
			http.SetCookie(response, &http.Cookie{
				Name: cookieName, Value: token, Path: "/", MaxAge: cookieLife, HttpOnly: true, SameSite: http.SameSiteLaxMode,
				Secure: request.TLS != nil,
			})
		case strings.EqualFold(scheme, "Bearer") && accepts(bearer):
		case slices.ContainsFunc(request.CookiesNamed(cookieName), func(c *http.Cookie) bool { return accepts(c.Value) }):
		default:
			header.Set("WWW-Authenticate", `Bearer realm="muster"`)
			http.Error(response, "This needs the token: open the whole address that muster has printed.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(response, request)
	})
}

// SameOrigin refuses what another site's script asks, WebSockets too. Another user's port on this host is such a site,
// and its requests have the cookie.
func SameOrigin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		origin := request.Header.Get("Origin")
		_, host, _ := strings.Cut(origin, "://")
		if origin != "" && host != request.Host {
			http.Error(response, "This request comes from another site.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(response, request)
	})
}

func withPolicy(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		header := response.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(response, request)
	})
}
