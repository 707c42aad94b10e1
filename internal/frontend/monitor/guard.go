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
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
)

const (
	minTokenLength = 20
	cookieLife     = 30 * 24 * time.Hour
	// Widths of bars are in style attributes. Nothing else inline is allowed, and nothing from elsewhere.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; " +
		"img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	needsToken = "This needs the token: open the whole address that muster has printed.\n" +
		"If this address has worked before, the token has been replaced: " +
		"use the address that muster printed when it last started to serve these pages."
)

// KeepToken returns the token in a file, which it makes if need be, so that open pages and scrapers outlive a
// monitor. Where it cannot, the token lasts for this run.
func KeepToken(path string) string {
	token := rand.Text()
	// This leaves alone a file that is there.
	_ = disk.Create(path, strings.NewReader(token+"\n"))
	content, _ := os.ReadFile(path)
	if kept := strings.TrimSpace(string(content)); len(kept) >= minTokenLength {
		return kept
	}
	return token
}

// Guard lets through only requests that have the token: in the address, as a bearer token, or in a cookie. One that
// has it in the address gets the cookie.
func Guard(token string, next http.Handler) http.Handler {
	isToken := func(given string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1 }
	// Cookies know no ports, and several monitors may be open on one host.
	hash := sha256.Sum256([]byte(token))
	cookieName := fmt.Sprintf("muster-%x", hash[:4])
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		response.Header().Set("Referrer-Policy", "same-origin")
		scheme, bearer, _ := strings.Cut(request.Header.Get("Authorization"), " ")
		inAddress := isToken(request.URL.Query().Get("token"))
		asBearer := strings.EqualFold(scheme, "Bearer") && isToken(bearer)
		inCookie := slices.ContainsFunc(request.CookiesNamed(cookieName), func(c *http.Cookie) bool {
			return isToken(c.Value)
		})
		hasToken := inAddress || asBearer || inCookie
		if !hasToken {
			response.Header().Set("WWW-Authenticate", `Bearer realm="muster"`)
			http.Error(response, needsToken, http.StatusUnauthorized)
			return
		}
		if inAddress {
			http.SetCookie(response, &http.Cookie{
				Name:     cookieName,
				Value:    token,
				Path:     "/",
				MaxAge:   int(cookieLife.Seconds()),
				HttpOnly: true,
				SameSite: http.SameSiteLaxMode,
				Secure:   request.TLS != nil,
			})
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

func withSecurityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		header := response.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(response, request)
	})
}
