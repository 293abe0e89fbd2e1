package adaptivehttp_test

import (
	"net/http"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

func TestTheRoutersPatternIsTheRoute(t *testing.T) {
	ok := answering(http.StatusOK)
	muxOf := func(h http.Handler) *http.ServeMux {
		mux := http.NewServeMux()
		for _, pattern := range []string{"GET /users/{name}", "example.com/files/{path...}", "/about/{$}", "/"} {
			mux.Handle(pattern, h)
		}
		return mux
	}
	for name, build := range map[string]func(*adaptive.Limiter) http.Handler{
		"around a mux": func(l *adaptive.Limiter) http.Handler { return adaptivehttp.Handler(l, muxOf(ok)) },
		"inside a mux": func(l *adaptive.Limiter) http.Handler { return muxOf(adaptivehttp.Handler(l, ok)) },
	} {
		for path, want := range map[string]string{
			"/users/ann": "/users/{name}", "/files/a/b": "/files/{path...}", "/about/": "/about/", "/unknown/7": "/{id}/{id}", "/secret/%7Bx%7D": "/{id}/{id}",
		} {
			l := newLimiter(t)
			record(build(l), http.MethodGet, path)
			if got := l.Status().Routes[0].Route; got != want {
				t.Errorf("%s, the route of %s is %s, want %s", name, path, got, want)
			}
		}
	}
}

func TestAResourceFromWithRequestIsARouteOnlyIfItIsAPattern(t *testing.T) {
	for path, test := range map[string]struct{ resource, want string }{
		"/users/ann":      {"GET /users/{name}", "GET /users/{name}"},
		"/users/bob":      {"/users/:name", "/users/:name"},
		"/reset/sesame":   {"GET /reset/sesame", "GET /{id}/{id}"},
		"/sesame/%7Bx%7D": {"/sesame/{x}", "/{id}/{id}"},
	} {
		l := newLimiter(t)
		describe := adaptivehttp.WithRequest(func(*http.Request) adaptive.Request { return adaptive.Request{Resource: test.resource} })
		record(adaptivehttp.Handler(l, answering(http.StatusOK), describe), http.MethodGet, path)
		if got := l.Status().Routes[0].Route; got != test.want {
			t.Errorf("the route of %s is %s, want %s", test.resource, got, test.want)
		}
	}
}
