package proxy

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// streaming answers with so many events, gap apart.
func streaming(contentType string, events int, gap time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for range events {
			w.(http.Flusher).Flush()
			time.Sleep(gap)
			_, _ = io.WriteString(w, "data: token\n\n")
		}
	}
}

func TestOnlyStreamsThatWorkHoldTheirSlots(t *testing.T) {
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		inFlight int
	}{
		"events":        {streaming("text/event-stream", 300, 10*time.Millisecond), 1},
		"lines of JSON": {streaming("application/x-ndjson", 30, 100*time.Millisecond), 1},
		"notifications": {streaming("text/event-stream", 5, 3*time.Second), 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newPipedRig(t, c.handler)
				r.want(r.get("/chat"), http.StatusOK, "token")
				time.Sleep(time.Second)
				done := make(chan struct{})
				go func() {
					defer close(done)
					r.want(r.get("/chat"), http.StatusOK, "token")
				}()
				time.Sleep(2 * time.Second)
				during := r.limiter.Status().InFlight
				<-done
				synctest.Wait()
				if s := r.limiter.Status(); during != c.inFlight || s.InFlight != 0 || s.Calls.Succeeded != 2 {
					t.Errorf("%d calls are in flight during the second stream, want %d. After it %d are, of %+v", during, c.inFlight, s.InFlight, s.Calls)
				}
			})
		})
	}
}

func TestAPostDoesNotFollowAnEventStreamOnItsConnection(t *testing.T) {
	closes := make(chan bool, 1)
	r := newRig(t, service(t, func(w http.ResponseWriter, request *http.Request) {
		if closes <- request.Close; request.URL.Path == "/chat" {
			streaming("text/event-stream", 1, 0)(w, request)
		}
	}))
	for i, c := range []struct {
		path   string
		closes bool
	}{{"/chat", false}, {"/chat", true}, {"/embed", false}, {"/embed", false}} {
		r.want(r.do(r.request(http.MethodPost, c.path, strings.NewReader("{}"))), http.StatusOK, "")
		if got := <-closes; got != c.closes {
			t.Errorf("call %d, to %s, asks for a close: %v", i, c.path, got)
		}
	}
}
