package agreement

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/daemon/proxy"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
	"github.com/adaptived/adaptived/policy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// daemonWith takes an empty redis for none.
func daemonWith(t *testing.T, text, redis, prefix string) sidecartest.Daemon {
	p := must(policy.Parse("p.yaml", []byte(text)))
	if redis == "" {
		return sidecartest.New(t, p)
	}
	store := must(redisstore.Open(redis, redisstore.WithPrefix(fmt.Sprintf("%x:", prefix)), redisstore.WithTimeout(time.Minute)))
	t.Cleanup(store.Close)
	for i := range p.Rules {
		p.Rules[i].Shared = true
	}
	return sidecartest.New(t, p, adaptive.WithStore(store))
}

// front puts a daemon's limiter before a service, and returns a client and the URL to call.
type front func(*testing.T, sidecartest.Daemon, http.Handler) (*http.Client, string)

func serve(t *testing.T, h http.Handler) (*http.Client, string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.Client(), server.URL
}

func fronts() map[string]front {
	return map[string]front{
		"middleware": func(t *testing.T, d sidecartest.Daemon, h http.Handler) (*http.Client, string) {
			return serve(t, adaptivehttp.Handler(d.Limiter, h))
		},
		"proxy": func(t *testing.T, d sidecartest.Daemon, h http.Handler) (*http.Client, string) {
			client, upstream := serve(t, h)
			server := must(proxy.New(d.Limiter, proxy.Config{Upstream: upstream, Timeout: proxy.DefaultTimeout, Logger: slog.New(slog.DiscardHandler)}))
			listener := sidecartest.Listen(t)
			go func() { _ = server.Serve(listener) }()
			t.Cleanup(func() {
				client.CloseIdleConnections()
				_ = server.Shutdown(context.Background())
			})
			return client, "http://" + listener.Addr().String()
		},
	}
}

// everywhere runs a test through each of ways, locally and on Redis.
func everywhere[Way any](t *testing.T, text string, ways map[string]Way, test func(*testing.T, sidecartest.Daemon, Way)) {
	for place, redis := range map[string]string{"local": "", "shared": redistest.Start(t).URL()} {
		for name, w := range ways {
			t.Run(name+"/"+place, func(t *testing.T) { test(t, daemonWith(t, text, redis, t.Name()), w) })
		}
	}
}

// send returns the whole answer, with its trailers among its headers.
func send(t *testing.T, client *http.Client, url, body string) (status int, header http.Header) {
	response, err := client.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return 0, nil
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	for name, lines := range response.Trailer {
		response.Header[name] = lines
	}
	return response.StatusCode, response.Header
}

// ending makes a call that ends with a status and a cost, and reports whether it was admitted.
type ending func(t *testing.T, d sidecartest.Daemon, status, cost int) bool

func endings() map[string]ending {
	ways := map[string]ending{
		"Admit": func(t *testing.T, daemon sidecartest.Daemon, status, cost int) bool {
			d, err := daemon.Limiter.Admit(t.Context(), adaptive.Request{})
			_ = d.Settle(cost)
			d.SetStatus(status)
			d.Done(adaptive.Success)
			return err == nil
		},
		"done": func(_ *testing.T, d sidecartest.Daemon, status, cost int) bool {
			var answer struct{ Lease string }
			_ = json.Unmarshal(post(d, "/allow?lease=true", nil).Body(), &answer)
			done := "/done?outcome=success&lease=" + answer.Lease
			return post(d, done+"&cost=-1", nil).StatusCode() == http.StatusBadRequest &&
				post(d, fmt.Sprintf("%s&status=%d&cost=%d", done, status, cost), nil).StatusCode() == http.StatusNoContent
		},
		"gRPC": func(t *testing.T, d sidecartest.Daemon, code, cost int) (ran bool) {
			_, _ = adaptivegrpc.UnaryServerInterceptor(d.Limiter)(t.Context(), nil, &grpc.UnaryServerInfo{}, func(ctx context.Context, _ any) (any, error) {
				ran = d.Limiter.Settle(ctx, cost) == nil
				return nil, status.Error(map[int]codes.Code{http.StatusOK: codes.OK, http.StatusUnauthorized: codes.Unauthenticated}[code], "")
			})
			return ran
		},
	}
	for name, front := range fronts() {
		for _, place := range []string{"header", "trailer", "unannounced trailer"} {
			ways[name+" with a "+place] = func(t *testing.T, d sidecartest.Daemon, status, cost int) bool {
				client, url := front(t, d, costing(place, status, cost))
				got, header := send(t, client, url, "")
				if _, leaked := header[adaptivehttp.CostHeader]; leaked {
					t.Error("the cost reached the client")
				}
				return got == status
			}
		}
	}
	return ways
}

func costing(place string, status, cost int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		name := adaptivehttp.CostHeader
		switch place {
		case "header":
			w.Header().Set(name, fmt.Sprint(cost))
		case "trailer":
			w.Header().Set("Trailer", name)
		default:
			name = http.TrailerPrefix + name
		}
		w.WriteHeader(status)
		_ = http.NewResponseController(w).Flush()
		if place != "header" {
			w.Header().Set(name, fmt.Sprint(cost))
		}
	}
}

func admitted(calls int, call func() bool) (count int) {
	for range calls {
		if call() {
			count++
		}
	}
	return count
}

func TestTwoOfTenCallsOf600PassALimitOf1000(t *testing.T) {
	const text = "rules: [{name: cost, limit: 1000/day, overrides: [{match: {key: x}, limit: 9/h}]}, {name: calls, counts: calls, limit: 3/day}]"
	everywhere(t, text, endings(), func(t *testing.T, d sidecartest.Daemon, call ending) {
		if got := admitted(10, func() bool { return call(t, d, http.StatusOK, 600) }); got != 2 {
			t.Errorf("%d passed", got)
		}
	})
}

func TestOnlyFailedLoginsCount(t *testing.T) {
	everywhere(t, "rules: [{name: logins, limit: 2/day, refund: [2xx]}]", endings(), func(t *testing.T, d sidecartest.Daemon, call ending) {
		good := admitted(4, func() bool { return call(t, d, http.StatusOK, 1) })
		if bad := admitted(4, func() bool { return call(t, d, http.StatusUnauthorized, 1) }); good != 4 || bad != 2 {
			t.Errorf("%d good logins and %d bad ones passed", good, bad)
		}
	})
}

func TestACostThatIsNotChargedStillStaysFromTheClient(t *testing.T) {
	everywhere(t, "rules: [{name: r, limit: 2/day}]\nresources: [{match: /free, exempt: true}]", fronts(), func(t *testing.T, d sidecartest.Daemon, front front) {
		client, url := front(t, d, costing("header", http.StatusOK, -5))
		for i, path := range []string{"/free", "/", "/", "/"} {
			if status, header := send(t, client, url+path, ""); (status == http.StatusOK) != (i < 3) || header[adaptivehttp.CostHeader] != nil {
				t.Errorf("call %d got %d with %v", i+1, status, header)
			}
		}
	})
}

func tokensLeft(t *testing.T, d sidecartest.Daemon) int {
	return must(d.Limiter.Explain(t.Context(), adaptive.Request{})).Rules[0].Remaining
}

const (
	byTokens   = "rules: [{name: tokens, counts: tokens, limit: 1000/day}, {name: calls, limit: 60/day}]"
	completion = `{"prompt":"twenty bytes of text","max_tokens":100,"stream":true}`
	token      = "data: {\"choices\":[{\"text\":\"a\"}]}\n\n"
)

func TestParallelStreamsCannotOverrunTheirTokens(t *testing.T) {
	everywhere(t, byTokens, fronts(), func(t *testing.T, d sidecartest.Daemon, front front) {
		const streams, each = 50, 120
		var decided, callers sync.WaitGroup
		var served atomic.Int64
		decided.Add(streams)
		client, url := front(t, d, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if body := string(must(io.ReadAll(r.Body))); body != completion || r.Header.Get("Accept-Encoding") != "identity" {
				t.Errorf("the service got %q with %v", body, r.Header)
			}
			served.Add(1)
			decided.Done()
			decided.Wait()
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, token, `data: {"usage":{"prompt_tokens":20,"completion_tokens":100}}`, "\n\ndata: [DONE]\n\n")
		}))
		for range streams {
			callers.Go(func() {
				if status, _ := send(t, client, url, completion); status != http.StatusOK {
					decided.Done()
				}
			})
		}
		callers.Wait()
		// Each needs 105 and holds 166.
		if left := tokensLeft(t, d); served.Load() != 6 || left != 1000-6*each {
			t.Errorf("%d streams were served, and %d tokens are left", served.Load(), left)
		}
	})
}

func TestAClientThatHangsUpPaysForItsPromptAndWhatItGot(t *testing.T) {
	everywhere(t, byTokens, fronts(), func(t *testing.T, d sidecartest.Daemon, front front) {
		sent := strings.Repeat(token, 7)
		client, url := front(t, d, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, sent)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}))
		response, err := client.Post(url, "application/json", strings.NewReader(completion))
		if err != nil {
			t.Fatal(err)
		}
		must(io.ReadFull(response.Body, make([]byte, len(sent))))
		response.Body.Close()
		redistest.Eventually(t, "the call is settled", func() bool { return tokensLeft(t, d) == 1000-5-7 })
	})
}

func TestOutgoingCallsAreSettled(t *testing.T) {
	const text = "rules: [{name: tokens, counts: tokens, limit: 1000/day}, {name: writes, match: {method: POST}, limit: 9/day, refund: [404]}]"
	answers := map[string]struct {
		status         int
		kind, body     string
		tokens, writes int
	}{
		"a stream":    {http.StatusOK, "text/event-stream", token + `data: {"usage":{"total_tokens":120}}` + "\n\n", 120, 1},
		"a whole one": {http.StatusOK, "application/json", `{"usage":{"input_tokens":20,"output_tokens":30}}`, 50, 1},
		"a refund":    {http.StatusNotFound, "text/plain", "", 0, 0},
	}
	for name, a := range answers {
		t.Run(name, func(t *testing.T) {
			d := daemonWith(t, text, "", "")
			client, url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", a.kind)
				w.WriteHeader(a.status)
				fmt.Fprint(w, a.body)
			}))
			send(t, &http.Client{Transport: adaptivehttp.Transport(d.Limiter, client.Transport)}, url, completion)
			rules := must(d.Limiter.Explain(t.Context(), adaptive.Request{Method: http.MethodPost})).Rules
			if tokens, writes := 1000-rules[0].Remaining, 9-rules[1].Remaining; tokens != a.tokens || writes != a.writes {
				t.Errorf("it cost %d tokens and %d writes", tokens, writes)
			}
		})
	}
}

func TestAResetHoldsOnEveryNode(t *testing.T) {
	const text = "rules: [{name: r, per: [key], limit: 2/day, overrides: [{match: {key: ada}, limit: 3/month}]}]"
	for _, redis := range []string{"", redistest.Start(t).URL()} {
		one := daemonWith(t, text, redis, "fleet")
		other := one
		if redis != "" {
			other = daemonWith(t, text, redis, "fleet")
		}
		passing := func(key string) int {
			return admitted(5, func() bool { return post(other, "/allow?key="+key, nil).StatusCode() == http.StatusOK })
		}
		before := [2]int{passing("ada"), passing("bob")}
		if err := one.Limiter.Reset(t.Context(), "r", adaptive.Request{Key: "ada"}); err != nil {
			t.Fatal(err)
		}
		if after := [2]int{passing("ada"), passing("bob")}; before != [2]int{3, 2} || after != [2]int{3, 0} {
			t.Errorf("with Redis at %q, %v passed before and %v after", redis, before, after)
		}
	}
}
