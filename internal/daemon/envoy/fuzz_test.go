package envoy

import (
	"net/url"
	"strings"
	"testing"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"github.com/adaptived/adaptived/internal/adapter/identify"
)

// A path is decoded as by net/url, and a broken escape at its end hides nothing before it.
func FuzzResource(f *testing.F) {
	for _, seed := range []string{"%61pi", "a/../%2e/b", "%25%36%31", "%zz", "%6", "%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		sent := "/" + rest
		got, _ := resourceOf(sent + "/%zz")
		if decoded, err := url.PathUnescape(sent); err == nil && !strings.Contains(sent, "?") && got != identify.Resource(decoded+"/%zz") {
			t.Errorf("%s/%%zz is the resource %q", sent, got)
		}
	})
}

// A message is read as the generated code reads it.
func FuzzMessage(f *testing.F) {
	entries := []*ratelimit.RateLimitDescriptor_Entry{{Key: "key", Value: "a"}, {Key: "resource", Value: "/b"}}
	seed, err := proto.Marshal(&rls.RateLimitRequest{Domain: "edge", HitsAddend: 3, Descriptors: []*ratelimit.RateLimitDescriptor{{Entries: entries}, {}}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, wire []byte) {
		var got call
		var want rls.RateLimitRequest
		if got.read(wire) != nil || proto.Unmarshal(wire, &want) != nil {
			return
		}
		if got.domain != want.GetDomain() || got.hits != want.GetHitsAddend() || len(got.descriptors) != len(want.GetDescriptors()) {
			t.Fatalf("read %+v, want %v", got.message, &want)
		}
		for i, d := range want.GetDescriptors() {
			labels := got.descriptors[i].labels[1:]
			for _, entry := range d.GetEntries() {
				if entry.GetKey() == "" {
					continue
				}
				if len(labels) == 0 || labels[0].Name != entry.GetKey() || labels[0].Value != entry.GetValue() {
					t.Fatalf("read %+v, want %v", got.descriptors[i], d)
				}
				labels = labels[1:]
			}
			if len(labels) > 0 || got.descriptors[i].hits != d.GetHitsAddend().GetValue() {
				t.Fatalf("read %+v, want %v", got.descriptors[i], d)
			}
		}
		if got.describe(); len(got.results()) != got.sent || len(got.parts) != max(got.sent, 1) {
			t.Errorf("%d descriptors make %d parts", got.sent, len(got.parts))
		}
	})
}
