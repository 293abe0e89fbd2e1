// Package routers_test runs the forms for chi and gin that docs/routes.md shows.
package routers_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

func withChi(l *adaptive.Limiter) http.Handler {
	router := chi.NewRouter()
	router.Route("/users/{name}", func(user chi.Router) {
		user.Get("/posts", func(http.ResponseWriter, *http.Request) {})
		user.Get("/avatar", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	})
	handler := adaptivehttp.Handler(l, router, adaptivehttp.WithRequest(func(r *http.Request) adaptive.Request {
		request := adaptivehttp.Describe(l, r)
		request.Route = router.Find(chi.NewRouteContext(), r.Method, r.URL.Path)
		return request
	}))
	return handler
}

func withGin(l *adaptive.Limiter) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(func(c *gin.Context) {
		request := adaptivehttp.Describe(l, c.Request)
		request.Route = c.FullPath()
		d, err := l.Admit(c.Request.Context(), request)
		if err != nil {
			refusal := adaptivehttp.RefusalOf(d, err)
			refusal.SetHeaders(c.Header)
			c.AbortWithStatus(refusal.Status)
			return
		}
		d.Keep()
		outcome := adaptive.Failure
		defer func() { d.Done(outcome) }()
		c.Request = c.Request.WithContext(l.Within(c.Request.Context(), request, d))
		if c.Next(); c.Request.Context().Err() != nil {
			outcome = adaptive.Ignored
		} else if c.Writer.Status() < http.StatusInternalServerError {
			outcome = adaptive.Success
		}
	})
	router.GET("/users/:name/posts", func(*gin.Context) {})
	router.GET("/users/:name/avatar", func(c *gin.Context) { c.Status(http.StatusInternalServerError) })
	return router
}

func TestTheRoutersPatternHasItsOwnBreaker(t *testing.T) {
	for route, build := range map[string]func(*adaptive.Limiter) http.Handler{"/users/{name}/avatar": withChi, "/users/:name/avatar": withGin} {
		l, err := adaptive.New(adaptive.WithLogger(slog.New(slog.DiscardHandler)))
		if err != nil {
			t.Fatal(err)
		}
		l.Close() // so that the machine's load sheds no call
		handler := build(l)
		get := func(path string) *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
			return w
		}
		for name := 'a'; name < 'a'+20; name++ {
			get("/users/" + string(name) + "/avatar")
		}
		if w := get("/users/zoe/avatar"); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
			t.Errorf("%s answers %d, with %v", route, w.Code, w.Header())
		}
		if code := get("/users/zoe/posts").Code; code != http.StatusOK {
			t.Errorf("the route beside %s answers %d", route, code)
		}
		if s := l.Status(); len(s.Routes) != 2 || len(s.Breakers) != 1 || s.Breakers[0].Resource != route {
			t.Errorf("the routes are %+v and the breakers %+v, want one open for %s", s.Routes, s.Breakers, route)
		}
	}
}

func TestTheDocsShowWhatIsTested(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "\t", "")
	}
	samples := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../docs/routes.md"), -1)
	if len(samples) != 2 {
		t.Fatalf("the page has %d samples, want 2", len(samples))
	}
	for _, sample := range samples {
		if !strings.Contains(read("routers_test.go"), sample[1]) {
			t.Errorf("this sample is not tested:\n%s", sample[1])
		}
	}
}
