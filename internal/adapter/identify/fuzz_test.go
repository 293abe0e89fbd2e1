package identify

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
)

// Nothing that a client writes changes the key of its address, or takes that of another.
func FuzzForwardedAddress(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", "10.0.0.1, 127.0.0.1", "[2001:db8::1]:80", "::ffff:192.0.2.1", "fe80::1%eth0", "unknown,,", "", "@", "2001:db8::/64"} {
		f.Add(seed)
	}
	how := &adaptive.Identify{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
	keyOf := func(peer string, lines ...string) string {
		return Request(how, Call{Peer: peer}, func(string) []string { return lines }, nil).Key
	}
	f.Fuzz(func(t *testing.T, written string) {
		const client, proxy = "203.0.113.7", "10.0.0.1:80"
		for _, got := range []string{keyOf(client+":80", written), keyOf(proxy, written+", "+client), keyOf(proxy, written, client+", 10.0.0.2")} {
			if got != client {
				t.Errorf("the key is %q", got)
			}
		}
		key := keyOf(proxy, written)
		address, err := netip.ParseAddr(key)
		network, _ := netip.ParsePrefix(key)
		if (err != nil || !address.Is4() || address.String() != key) && (network.Bits() != 64 || network.Masked().String() != key) {
			t.Errorf("the key %q is no address in its one spelling", key)
		}
		if named := HeaderKey(written); HeaderKey(key) == key || len(named) > adaptive.MaxKeyBytes {
			t.Errorf("a header can take the key %q, or gives one of %d bytes", key, len(named))
		}
	})
}

func FuzzAliasesFitARequest(f *testing.F) {
	for _, seed := range []string{`/./a%2Fb\c/.`, "//a/", "", "/" + strings.Repeat("%2F/a", adaptive.MaxResourceBytes) + "/.."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		decoded := Unescape(sent)
		names := AppendAliases(nil, Resource(decoded), decoded, sent)
		if len(names) > adaptive.MaxAliases || slices.ContainsFunc(names, func(name string) bool { return len(name) > adaptive.MaxResourceBytes }) {
			t.Errorf("the aliases are %.40q", names)
		}
	})
}
