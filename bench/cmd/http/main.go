// Command http measures the middleware, the Transport and the reverse proxy over
// loopback, each beside the same set-up without them, and prints a Markdown table.
//
// All is in this one process. The ends that are not measured are fasthttp's, which
// dilute a difference least.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/bench/internal/paired"
	"github.com/adaptived/adaptived/internal/daemon/proxy"
	"github.com/adaptived/adaptived/signals"
)

func main() {
	benchmark := paired.FromFlags(50)
	flag.Parse()
	log.SetFlags(0)
	for _, c := range comparisons() {
		if !benchmark.Includes(c.name) {
			continue
		}
		if err := benchmark.Compare(c.name, c.beside, c.start()); err != nil {
			log.Fatal("http: ", err)
		}
	}
	fmt.Print(benchmark.Markdown())
}

// comparison starts servers that last as long as the process.
type comparison struct {
	name, beside string
	start        func() [2]paired.Caller
}

func comparisons() []comparison {
	empty := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	oneRule := adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "per-user", Per: []string{"key"}, Limit: adaptive.Per(1e9, time.Minute)}}})
	handlers := func(ours, other http.Handler) [2]paired.Caller {
		return [2]paired.Caller{get(serve(ours)), get(serve(other))}
	}
	return []comparison{
		{"nothing (the noise)", "an empty handler", func() [2]paired.Caller { return handlers(empty, empty) }},
		{"middleware", "an empty handler", func() [2]paired.Caller { return handlers(adaptivehttp.Handler(limiter(), empty), empty) }},
		{"middleware with a rule", "an empty handler", func() [2]paired.Caller {
			return handlers(adaptivehttp.Handler(limiter(oneRule), empty), empty)
		}},
		{"middleware with a rule", "constant RateLimit headers", func() [2]paired.Caller {
			return handlers(adaptivehttp.Handler(limiter(oneRule), empty), constantQuota())
		}},
		{"Transport", "its base", func() [2]paired.Caller {
			address := serveConstant()
			return [2]paired.Caller{getThrough(adaptivehttp.Transport(limiter(), base()), address), getThrough(base(), address)}
		}},
		{"proxy", "a bare ReverseProxy", func() [2]paired.Caller {
			upstream := &url.URL{Scheme: "http", Host: serveConstant()}
			ours := must(proxy.New(limiter(adaptive.WithSignals(noService{})), proxy.Config{Upstream: upstream.String(), Timeout: proxy.DefaultTimeout, Logger: slog.Default()}))
			bare := httputil.NewSingleHostReverseProxy(upstream)
			bare.Transport, bare.BufferPool = base(), new(proxy.CopyBuffers)
			return [2]paired.Caller{get(listen(ours.Serve)), get(serve(bare))}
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

// noService is a source with no signals, so that the benchmark's own CPU use sheds no call.
type noService struct{}

func (noService) Read() signals.Reading { return signals.Reading{} }

func limiter(options ...adaptive.Option) *adaptive.Limiter { return must(adaptive.New(options...)) }

func listen(serve func(net.Listener) error) (address string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { log.Fatal("http: ", serve(listener)) }()
	return listener.Addr().String()
}

func serve(h http.Handler) (address string) { return listen((&http.Server{Handler: h}).Serve) }

func serveConstant() (address string) {
	return listen((&fasthttp.Server{Handler: func(c *fasthttp.RequestCtx) { c.SetBodyString("ok") }}).Serve)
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
	request := must(http.NewRequest(http.MethodGet, "http://"+address+"/search", nil))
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

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal("http: ", err)
	}
	return v
}
