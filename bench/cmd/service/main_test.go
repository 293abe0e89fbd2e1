package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/adaptived/adaptived/bench/internal/contender"
)

func TestAStreamCanFlushThroughEveryLimiter(t *testing.T) {
	for _, l := range append(contender.All(), "fixed-1") {
		if l.UsesDaemon() {
			continue
		}
		handler, err := guard(settings{limiter: string(l)}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
		}))
		if err != nil {
			t.Fatal(err)
		}
		w := httptest.NewRecorder()
		if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)); !w.Flushed {
			t.Errorf("%s hides the flush", l)
		}
	}
}
