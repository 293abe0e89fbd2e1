// Command http measures the middleware, the Transport and the reverse proxy over
// loopback, each beside the same set-up without them, and prints a Markdown table.
//
// All is in this one process. The ends that are not measured are fasthttp's, which
// dilute a difference least.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/bench/internal/paired"
	"github.com/adaptived/adaptived/internal/daemon/proxy"
)

func main() { paired.Main(50, comparisons()) }

func comparisons() []paired.Comparison {
	empty := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	oneRule := adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "per-user", Per: []string{"key"}, Limit: adaptive.Per(1e9, time.Minute)}}})
	handlers := func(ours, other http.Handler) [2]paired.Caller {
		return [2]paired.Caller{get(serve(ours)), get(serve(other))}
	}
	return []paired.Comparison{
		{Name: "nothing (the noise)", Beside: "an empty handler", Start: func() [2]paired.Caller { return handlers(empty, empty) }},
		{Name: "middleware", Beside: "an empty handler", Start: func() [2]paired.Caller { return handlers(adaptivehttp.Handler(paired.Limiter(), empty), empty) }},
		{Name: "middleware with a rule", Beside: "an empty handler", Start: func() [2]paired.Caller {
			return handlers(adaptivehttp.Handler(paired.Limiter(oneRule), empty), empty)
		}},
		{Name: "middleware with a rule", Beside: "constant RateLimit headers", Start: func() [2]paired.Caller {
			return handlers(adaptivehttp.Handler(paired.Limiter(oneRule), empty), constantQuota())
		}},
		{Name: "Transport", Beside: "its base", Start: func() [2]paired.Caller {
			address := serveConstant()
			return [2]paired.Caller{getThrough(adaptivehttp.Transport(paired.Limiter(), base()), address), getThrough(base(), address)}
		}},
		{Name: "proxy", Beside: "a bare ReverseProxy", Start: func() [2]paired.Caller {
			upstream := &url.URL{Scheme: "http", Host: serveConstant()}
			ours := paired.Must(proxy.New(paired.Limiter(adaptive.WithSignals(paired.NoService{})), proxy.Config{Upstream: upstream.String(), Timeout: proxy.DefaultTimeout, Logger: slog.Default()}))
			bare := httputil.NewSingleHostReverseProxy(upstream)
			bare.Transport, bare.BufferPool = base(), new(proxy.CopyBuffers)
			return [2]paired.Caller{get(paired.Listen(ours.Serve)), get(serve(bare))}
		}},
	}
}

func constantQuota() http.HandlerFunc {
	policy, remaining := []string{`"per-user";q=1000000000;w=60`}, []string{`"per-user";r=999999999;t=60`}
	return func(w http.ResponseWriter, _ *http.Request) {
		header := w.Header()
		header["Ratelimit-Policy"], header["Ratelimit"] = policy, remaining
	}
}

// base has the settings of the proxy's transport that bear on speed.
func base() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 4096, IdleConnTimeout: time.Second, DisableCompression: true}
}

func serve(h http.Handler) (address string) { return paired.Listen((&http.Server{Handler: h}).Serve) }

func serveConstant() (address string) {
	return paired.Listen((&fasthttp.Server{Handler: func(c *fasthttp.RequestCtx) { c.SetBodyString("ok") }}).Serve)
}

func get(address string) paired.Caller {
	client, url := &fasthttp.HostClient{Addr: address}, "http://"+address+"/search"
	return func(context.Context) error {
		request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
		defer fasthttp.ReleaseRequest(request)
		defer fasthttp.ReleaseResponse(response)
		request.SetRequestURI(url)
		if err := client.Do(request, response); err != nil {
			return err
		}
		return wantOK(response.StatusCode())
	}
}

func getThrough(transport http.RoundTripper, address string) paired.Caller {
	request := paired.Must(http.NewRequest(http.MethodGet, "http://"+address+"/search", nil))
	return func(ctx context.Context) error {
		response, err := transport.RoundTrip(request.WithContext(ctx))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if _, err := io.Copy(io.Discard, response.Body); err != nil {
			return err
		}
		return wantOK(response.StatusCode)
	}
}

func wantOK(status int) error {
	if status != http.StatusOK {
		return fmt.Errorf("a call got the status %d", status)
	}
	return nil
}
