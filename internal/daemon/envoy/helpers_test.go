package envoy_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/daemon/envoy"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/policy"
	"github.com/adaptived/adaptived/signals"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, redistest.Lingering()...) }

const ok, over = rls.RateLimitResponse_OK, rls.RateLimitResponse_OVER_LIMIT

// noSignals keeps the test machine's load out of the results.
type noSignals struct{}

func (noSignals) Read() signals.Reading { return signals.Reading{} }

// site is a Server and a client, joined in memory so that time can be fake.
type site struct {
	*envoy.Server
	t       *testing.T
	limiter *adaptive.Limiter
	conn    *grpc.ClientConn

	mu  sync.Mutex
	log strings.Builder
}

func newSite(t *testing.T, policyFile string, options ...adaptive.Option) *site {
	t.Helper()
	p, err := policy.Parse("policy.yaml", []byte(policyFile))
	must(t, err)
	s := &site{t: t}
	s.limiter, err = adaptive.New(append(options,
		adaptive.WithPolicy(p), adaptive.WithSignals(noSignals{}), adaptive.WithLogger(slog.New(slog.DiscardHandler)))...)
	must(t, err)
	t.Cleanup(s.limiter.Close)
	s.Server = envoy.NewServer(s.limiter, slog.New(slog.NewTextHandler(s, nil)))
	listener, served := bufconn.Listen(1<<20), make(chan error, 1)
	go func() { served <- s.Serve(listener) }()
	s.conn, err = grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	must(t, err)
	t.Cleanup(func() {
		must(t, s.conn.Close())
		must(t, s.Shutdown(context.Background()))
		must(t, <-served)
	})
	return s
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *site) logged(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), text)
}

func (s *site) send(ctx context.Context, r *rls.RateLimitRequest) *rls.RateLimitResponse {
	s.t.Helper()
	response, err := rls.NewRateLimitServiceClient(s.conn).ShouldRateLimit(ctx, r)
	must(s.t, err)
	must(s.t, response.ValidateAll())
	return response
}

func (s *site) ask(descriptors ...*common.RateLimitDescriptor) *rls.RateLimitResponse {
	s.t.Helper()
	return s.send(s.t.Context(), request(descriptors...))
}

func request(descriptors ...*common.RateLimitDescriptor) *rls.RateLimitRequest {
	return &rls.RateLimitRequest{Domain: "edge", Descriptors: descriptors}
}

// entries takes keys and values in turn.
func entries(pairs ...string) *common.RateLimitDescriptor {
	d := new(common.RateLimitDescriptor)
	for i := 0; i < len(pairs); i += 2 {
		d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: pairs[i], Value: pairs[i+1]})
	}
	return d
}

func hitting(hits uint64, d *common.RateLimitDescriptor) *common.RateLimitDescriptor {
	d.HitsAddend = wrapperspb.UInt64(hits)
	return d
}

// summary words a response as "OVERALL: CODE rule remaining, ...".
func summary(r *rls.RateLimitResponse) string {
	var statuses []string
	for _, s := range r.GetStatuses() {
		text := s.GetCode().String()
		if limit := s.GetCurrentLimit(); limit != nil {
			text += fmt.Sprintf(" %s %d", limit.GetName(), s.GetLimitRemaining())
		}
		statuses = append(statuses, text)
	}
	return fmt.Sprintf("%v: %s", r.GetOverallCode(), strings.Join(statuses, ", "))
}

func says(t *testing.T, r *rls.RateLimitResponse, want string) {
	t.Helper()
	equal(t, "the response", summary(r), want)
}

func header(r *rls.RateLimitResponse, name string) string {
	for _, h := range r.GetResponseHeadersToAdd() {
		if strings.EqualFold(h.GetKey(), name) {
			return h.GetValue()
		}
	}
	return ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}
