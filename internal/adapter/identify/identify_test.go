package identify_test

import (
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
)

const (
	proxy    = "10.0.0.1:4711"
	stranger = "192.0.2.7:4711"
)

func policy() *adaptive.Identify {
	return &adaptive.Identify{
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/64")},
		KeyHeader:      "X-Api-Key",
		PriorityHeader: "X-Priority",
		LabelHeaders:   map[string]string{"region": "X-Region", "site": "Host"},
	}
}

func describe(peer, header string, lines ...string) adaptive.Request {
	return identify.Request(policy(), identify.Call{Peer: peer}, http.Header{header: lines}.Values, nil)
}

func TestWhoIsTrusted(t *testing.T) {
	for peer, trusted := range map[string]bool{
		proxy: true, "127.0.0.1:1": true, "127.0.0.6:1": false, "[::1]:1": true, "[::ffff:127.0.0.1]:1": true,
		"[::ffff:10.0.0.1]:1": true, "[fe80::1%eth0]:1": true, "@": true, "": true, "/run/proxy.sock": true,
		stranger: false, "172.16.0.1:1": false, "[2001:db8::1]:1": false, "localhost:1": false, ":0": false,
	} {
		believed := describe(peer, "X-Forwarded-For", "203.0.113.7").Key == "203.0.113.7"
		prioritized := describe(peer, "X-Priority", "high").Priority == adaptive.High
		if believed != trusted || prioritized != trusted {
			t.Errorf("from %q the forwarded address counts: %v; the priority: %v; want %v", peer, believed, prioritized, trusted)
		}
	}
}

func TestAnEmptyListTrustsNothing(t *testing.T) {
	how := &adaptive.Identify{TrustedProxies: []netip.Prefix{}, PriorityHeader: "X-Priority"}
	headers := http.Header{"X-Forwarded-For": {"203.0.113.7"}, "X-Priority": {"high"}}
	for peer, key := range map[string]string{"127.0.0.1:1": "127.0.0.1", "[::1]:1": "::/64", "@": "@"} {
		if r := identify.Request(how, identify.Call{Peer: peer}, headers.Values, nil); r.Key != key || r.Priority != adaptive.Normal || identify.Trusts(how, peer) {
			t.Errorf("%s is believed: %+v", peer, r)
		}
	}
}

func TestForwardedFor(t *testing.T) {
	// A | separates header lines.
	for header, want := range map[string]string{
		"203.0.113.7":                            "203.0.113.7",
		"198.51.100.1, 203.0.113.7":              "203.0.113.7",
		"junk,203.0.113.7,\t10.0.0.2 ,127.0.0.1": "203.0.113.7",
		"198.51.100.1|203.0.113.7":               "203.0.113.7",
		"198.51.100.1, 203.0.113.7|10.0.0.2":     "203.0.113.7",
		"203.0.113.7:5000, 10.0.0.2:80":          "203.0.113.7",
		"203.0.113.7, ::ffff:10.0.0.2":           "203.0.113.7",
		"203.0.113.7, [fe80::2%eth0]:80":         "203.0.113.7",
		"::ffff:203.0.113.7":                     "203.0.113.7",
		"[::FFFF:cb00:7107]:1":                   "203.0.113.7",
		"2001:DB8:1:2:3:4:5:6":                   "2001:db8:1:2::/64",
		"64:ff9b::203.0.113.7":                   "203.0.113.7",
		"64:ff9b::1:0:1":                         "64:ff9b::/64",
		"[2001:db8:1:2::9]":                      "2001:db8:1:2::/64",
		"[2001:db8:1:2::9%25a]:443":              "2001:db8:1:2::/64",
		"10.0.0.3, 10.0.0.2":                     "10.0.0.3",
		"198.51.100.1, unknown, 10.0.0.2":        "10.0.0.2",
		"198.51.100.1, unknown":                  "10.0.0.1",
		"198.51.100.1,":                          "10.0.0.1",
		"198.51.100.1|":                          "10.0.0.1",
		"198.51.100.1, @":                        "10.0.0.1",
		"198.51.100.01":                          "10.0.0.1",
		"198.51.100.1 203.0.113.7":               "10.0.0.1",
		"[2001:db8::1":                           "10.0.0.1",
		"":                                       "10.0.0.1",
	} {
		if got := describe(proxy, "X-Forwarded-For", strings.Split(header, "|")...).Key; got != want {
			t.Errorf("%q gives the key %q, want %q", header, got, want)
		}
	}
}

func TestKeyHeader(t *testing.T) {
	for header, want := range map[string]string{
		"partner-1":           "partner-1",
		" partner-1\t":        "partner-1",
		"partner-1|partner-1": "partner-1",
		"12345":               "12345",
		"user:42":             "user:42",
		"1234.5":              "1234.5",
		"@ada":                "@ada",
		"":                    "192.0.2.7",
		" ":                   "192.0.2.7",
		"partner-1|other":     "192.0.2.7",
		"|partner-1":          "192.0.2.7",
		"192.0.2.7":           "header:192.0.2.7",
		"10.0.anything":       "header:10.0.anything",
		"2001:db8::/64":       "header:2001:db8::/64",
		"::/64":               "header:::/64",
		"@":                   "header:@",
		"header:192.0.2.7":    "header:header:192.0.2.7",
	} {
		if got := describe(stranger, "X-Api-Key", strings.Split(header, "|")...).Key; got != want {
			t.Errorf("%q gives the key %q, want %q", header, got, want)
		}
	}
}

func TestNoHeaderGivesTheKeyOfAnAddress(t *testing.T) {
	addresses := rapid.Custom(func(t *rapid.T) netip.Addr {
		length := rapid.SampledFrom([]int{4, 16}).Draw(t, "length")
		address, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), length, length).Draw(t, "bytes"))
		return address
	})
	for seed := range 500 {
		key := identify.AddressKey(addresses.Example(seed).String())
		if got := describe(stranger, "X-Api-Key", key).Key; got != "header:"+key {
			t.Errorf("the header %q gives the key %q", key, got)
		}
	}
}

func TestLongValuesFitAndStayApart(t *testing.T) {
	for header, read := range map[string]func(adaptive.Request) string{
		"X-Api-Key": func(r adaptive.Request) string { return r.Key },
		"X-Region":  func(r adaptive.Request) string { return r.Labels[0].Value },
	} {
		for _, length := range []int{1020, 1024, 100_000} {
			start := "10.free-" + strings.Repeat("x", length-len("10.free-"))
			of := func(end string) string { return read(describe(stranger, header, start+end)) }
			if a, again, b := of("a"), of("a"), of("b"); a != again || a == b || len(a) > 1024 || !strings.Contains(a, "10.free-") {
				t.Errorf("%s of %d bytes gives %q, then %q, and another gives %q", header, length+1, a, again, b)
			}
		}
	}
}

func TestASchemesSpellingChangesNoLongKeyOrLabel(t *testing.T) {
	how := &adaptive.Identify{KeyHeader: "Authorization", LabelHeaders: map[string]string{"token": "Authorization"}}
	read := func(value string) adaptive.Request {
		return identify.Request(how, identify.Call{Peer: stranger}, http.Header{"Authorization": {value}}.Values, nil)
	}
	long := strings.Repeat("x", 2000)
	if a, b := read("Bearer "+long), read("bEARER  "+long); !reflect.DeepEqual(a, b) || read("bearer\tt1").Labels[0].Value != "Bearer t1" {
		t.Errorf("one token is read as %.40v and as %.40v", a, b)
	}
}

func TestPriority(t *testing.T) {
	for header, want := range map[string]adaptive.Priority{
		"low": adaptive.Low, " Critical ": adaptive.Critical, "critical|low": adaptive.Low,
		"urgent": adaptive.Normal, "critical, low": adaptive.Normal, "": adaptive.Normal,
	} {
		if got := describe(proxy, "X-Priority", strings.Split(header, "|")...).Priority; got != want {
			t.Errorf("%q gives %v, want %v", header, got, want)
		}
	}
}

func TestLabels(t *testing.T) {
	for _, host := range []string{"shop.example", "Shop.Example:8443", "shop.example."} {
		got := identify.Request(policy(), identify.Call{Peer: stranger, Host: host}, http.Header{"X-Region": {"us", "eu"}}.Values, nil).Labels
		slices.SortFunc(got, func(a, b adaptive.Label) int { return strings.Compare(a.Name, b.Name) })
		if want := []adaptive.Label{{Name: "region", Value: "eu"}, {Name: "site", Value: "shop.example"}}; !reflect.DeepEqual(got, want) {
			t.Errorf("at %s the labels are %v, want %v", host, got, want)
		}
	}
	if got := describe(stranger, "X-Other", "eu").Labels; len(got) > 0 {
		t.Errorf("absent headers give the labels %v", got)
	}
}

func TestCommonCallsAllocateNothing(t *testing.T) {
	how := policy()
	for _, peer := range []string{proxy, stranger, "@"} {
		for _, header := range []http.Header{
			{"X-Api-Key": {"partner-1"}, "X-Priority": {"High"}, "X-Region": {"eu"}},
			{"X-Forwarded-For": {"junk, 203.0.113.7:1, 10.0.0.2"}, "X-Priority": {"urgent"}},
		} {
			var labels int
			if n := testing.AllocsPerRun(100, func() {
				var buffer [2]adaptive.Label
				labels = len(identify.Request(how, identify.Call{Peer: peer, Host: "shop.example:80", Path: "/a/b"}, header.Values, buffer[:0]).Labels)
			}); n > 0 || labels == 0 {
				t.Errorf("%v from %s allocates %v times for %d labels", header, peer, n, labels)
			}
		}
	}
}
