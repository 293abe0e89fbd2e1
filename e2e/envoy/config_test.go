package envoy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/daemon/envoy"
	"github.com/adaptived/adaptived/policy"
	"github.com/adaptived/adaptived/signals"
)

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

func shipped(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../deploy/envoy/" + name)
	must(t, err)
	return string(text)
}

func asJSON(t *testing.T, text string) []byte {
	t.Helper()
	var value any
	must(t, yaml.Unmarshal([]byte(text), &value))
	converted, err := json.Marshal(value)
	must(t, err)
	return converted
}

// load merges a message into base, and validates it and each message inside an Any.
func load(text []byte, base proto.Message) error {
	read := base.ProtoReflect().New().Interface()
	if err := protojson.Unmarshal(text, read); err != nil {
		return err
	}
	proto.Merge(base, read)
	return protorange.Range(base.ProtoReflect(), func(path protopath.Values) error {
		if last := path.Index(-1); last.Step.Kind() == protopath.RootStep || last.Step.Kind() == protopath.AnyExpandStep {
			return validate(last.Value.Message())
		}
		return nil
	})
}

func validate(m protoreflect.Message) error {
	if v, ok := m.Interface().(interface{ ValidateAll() error }); ok {
		return v.ValidateAll()
	}
	return errors.New(string(m.Descriptor().FullName()) + " has no validation")
}

func connectionManager(t *testing.T, file string) *hcm.HttpConnectionManager {
	t.Helper()
	config, manager := new(bootstrap.Bootstrap), new(hcm.HttpConnectionManager)
	must(t, load(asJSON(t, shipped(t, file)), config))
	must(t, config.StaticResources.Listeners[0].FilterChains[0].Filters[0].GetTypedConfig().UnmarshalTo(manager))
	return manager
}

func istioHost(t *testing.T) *route.VirtualHost {
	t.Helper()
	var filter struct {
		Spec struct {
			ConfigPatches []struct {
				ApplyTo string
				Patch   struct{ Value json.RawMessage }
			}
		}
	}
	must(t, json.Unmarshal(asJSON(t, shipped(t, "istio-envoyfilter.yaml")), &filter))
	host := &route.VirtualHost{Name: "from Istio", Domains: []string{"*"}}
	targets := map[string]proto.Message{"HTTP_FILTER": new(hcm.HttpFilter), "VIRTUAL_HOST": host}
	equal(t, "the number of patches", len(filter.Spec.ConfigPatches), len(targets))
	for _, patch := range filter.Spec.ConfigPatches {
		must(t, load(patch.Patch.Value, targets[patch.ApplyTo]))
	}
	return host
}

func TestTheEnvoyFilesAreValidAndTrustNoClientsAddress(t *testing.T) {
	for _, file := range []string{"envoy.yaml", "ext-authz.yaml"} {
		equal(t, file+": use_remote_address", connectionManager(t, file).UseRemoteAddress.GetValue(), true)
	}
}

func TestValidationReachesANestedFilter(t *testing.T) {
	for mistake, want := range map[string]string{`domain: ""`: "RateLimit.Domain", "realm: edge": "unknown field"} {
		text := strings.Replace(shipped(t, "envoy.yaml"), "domain: edge", mistake, 1)
		if err := load(asJSON(t, text), new(bootstrap.Bootstrap)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s the error is %v, want one with %q", mistake, err, want)
		}
	}
}

// rateLimitsOf reads the one place where Envoy honors a descriptor's hits_addend.
func rateLimitsOf(t *testing.T, host *route.VirtualHost) []*route.RateLimit {
	t.Helper()
	config := new(ratelimit.RateLimitPerRoute)
	must(t, host.TypedPerFilterConfig["envoy.filters.http.ratelimit"].UnmarshalTo(config))
	equal(t, "the number of the host's own rate_limits", len(host.RateLimits), 0)
	return config.RateLimits
}

// descriptorsFor follows the actions as Envoy does: a missing header drops its
// descriptor, or with skip_if_absent only its entry.
func descriptorsFor(limits []*route.RateLimit, address string, headers map[string]string) (all []*common.RateLimitDescriptor) {
nextLimit:
	for _, limit := range limits {
		var entries []*common.RateLimitDescriptor_Entry
		for _, action := range limit.Actions {
			if action.GetRemoteAddress() != nil {
				entries = append(entries, &common.RateLimitDescriptor_Entry{Key: "remote_address", Value: address})
			} else if value := headers[action.GetRequestHeaders().GetHeaderName()]; value != "" {
				entries = append(entries, &common.RateLimitDescriptor_Entry{Key: action.GetRequestHeaders().GetDescriptorKey(), Value: value})
			} else if !action.GetRequestHeaders().GetSkipIfAbsent() {
				continue nextLimit
			}
		}
		all = append(all, &common.RateLimitDescriptor{Entries: entries})
	}
	return all
}

// noSignals keeps the test machine's load out of the results.
type noSignals struct{}

func (noSignals) Read() signals.Reading { return signals.Reading{} }

// serveShippedPolicy joins a server and a client in memory, so that time can be fake.
func serveShippedPolicy(t *testing.T) rls.RateLimitServiceClient {
	p, err := policy.Parse("policy.yaml", []byte(shipped(t, "policy.yaml")))
	must(t, err)
	quiet := slog.New(slog.DiscardHandler)
	limiter, err := adaptive.New(adaptive.WithPolicy(p), adaptive.WithSignals(noSignals{}), adaptive.WithLogger(quiet))
	must(t, err)
	t.Cleanup(limiter.Close)
	server, listener, served := envoy.NewServer(limiter, quiet), bufconn.Listen(1<<20), make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	conn, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(conn.Close(), server.Shutdown(context.Background()), <-served)) })
	return rls.NewRateLimitServiceClient(conn)
}

// says compares a response with "OVERALL: CODE rule remaining, ...".
func says(t *testing.T, r *rls.RateLimitResponse, want string) {
	t.Helper()
	var statuses []string
	for _, s := range r.GetStatuses() {
		text := s.GetCode().String()
		if limit := s.GetCurrentLimit(); limit != nil {
			text += fmt.Sprintf(" %s %d", limit.GetName(), s.GetLimitRemaining())
		}
		statuses = append(statuses, text)
	}
	equal(t, "the response", fmt.Sprintf("%v: %s", r.GetOverallCode(), strings.Join(statuses, ", ")), want)
}

func TestThePolicyFitsTheDescriptors(t *testing.T) {
	for _, host := range []*route.VirtualHost{connectionManager(t, "envoy.yaml").GetRouteConfig().VirtualHosts[0], istioHost(t)} {
		synctest.Test(t, func(t *testing.T) {
			client := serveShippedPolicy(t)
			get := func(address, path, apiKey string) *rls.RateLimitResponse {
				descriptors := descriptorsFor(rateLimitsOf(t, host), address, map[string]string{":method": "GET", ":path": path, "x-api-key": apiKey})
				response, err := client.ShouldRateLimit(t.Context(), &rls.RateLimitRequest{Domain: "edge", Descriptors: descriptors})
				must(t, err)
				must(t, response.ValidateAll())
				return response
			}
			says(t, get("192.0.2.1", "/", "k"), "OK: OK per-address 100, OK per-api-key 999")
			says(t, get("192.0.2.1", "/healthz", "k"), "OK: OK, OK")
			for range 5 {
				equal(t, "a login", get("192.0.2.1", "/login", "").OverallCode, rls.RateLimitResponse_OK)
			}
			says(t, get("192.0.2.1", "/login?again", "k"), "OVER_LIMIT: OVER_LIMIT login 0, OK per-api-key 999")
			says(t, get("192.0.2.2", "/login", "k"), "OK: OK login 4, OK per-api-key 998")
		})
	}
}
