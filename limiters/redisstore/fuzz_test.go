package redisstore

import (
	"errors"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// Wherever a URL puts its password, and whatever characters that has, it is never shown.
// Parsing connects to nothing.
func FuzzAddress(f *testing.F) {
	for _, seed := range [][3]string{
		{"redis://", "", "127.0.0.1:6379/1"}, {"rediss://ada", "/x", "localhost?addr=127.0.0.1:1"}, {"unix://", "%41", "/run/redis.sock?db=2"},
		{"redis://", "?", "localhost?master_set=a"}, {"redis:", "#", "[::1]"},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, before, inPassword, after string) {
		const secret = "47114711"
		if strings.Contains(before+inPassword+after, "4711") {
			return
		}
		a, err := parseAddress(before+":"+secret+inPassword+"@"+after, new(settings))
		switch {
		case err != nil && (!errors.Is(err, ratelimit.ErrInvalidSetting) || strings.Contains(err.Error(), secret)):
			t.Errorf("the error is %v", err)
		case err == nil && (strings.Contains(a.name, secret) || len(a.client.InitAddress) == 0 || a.client.SelectDB < 0):
			t.Errorf("the address is %q, with servers %q and database %d", a.name, a.client.InitAddress, a.client.SelectDB)
		}
	})
}
