package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/policy"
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

// The policy of docs/model-server.md, before a server with four slots whose answers take a second.
func TestTheModelServerSampleQueuesFairly(t *testing.T) {
	sample := must(policy.Load("../../../testdata/policies/model-server.yaml"))
	synctest.Test(t, func(t *testing.T) {
		slots := make(chan struct{}, 4)
		var calls atomic.Int64
		r := newPipedRig(t, func(w http.ResponseWriter, request *http.Request) {
			slots <- struct{}{}
			defer func() { <-slots }()
			streaming("text/event-stream", 20+int(calls.Add(7)%11), 40*time.Millisecond)(w, request)
		}, withPolicy(sample))
		start := time.Now()
		var clients sync.WaitGroup
		var answers [2]atomic.Int64
		for user, atOnce := range []int{20, 4} {
			for range atOnce {
				clients.Go(func() {
					for time.Since(start) < 2*time.Minute {
						request := r.request(http.MethodGet, "/v1/chat/completions", nil)
						request.Header.Set("Authorization", fmt.Sprint("Bearer user-", user))
						response := r.do(request)
						if must(io.Copy(io.Discard, response.Body)); response.StatusCode != http.StatusOK {
							t.Errorf("user %d got %s", user, response.Status)
							return
						}
						answers[user].Add(1)
					}
				})
			}
		}
		clients.Wait()
		// In order of arrival the second would get a sixth of 480.
		if greedy, modest := answers[0].Load(), answers[1].Load(); modest < 180 || greedy+modest < 450 {
			t.Errorf("the user with 20 calls at once got %d answers, and the one with 4 got %d", greedy, modest)
		}
	})
}
