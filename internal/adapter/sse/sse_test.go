package sse

import "testing"

func TestHasEvent(t *testing.T) {
	for part, want := range map[string]bool{
		"data: token\n\n":            true,
		`{"response":"token"}`:       true,
		": ping\r\n\r\ndata: a\r\n":  true,
		":\rdata: a\r":               true,
		"":                           false,
		"\n\n":                       false,
		": ping - 12:00:01\r\n\r\n":  false,
		": queued\n\n: queued\n\n":   false,
		": a comment that is cut of": false,
	} {
		if HasEvent(part) != want || HasEvent([]byte(part)) != want {
			t.Errorf("HasEvent(%q) is not %v", part, want)
		}
	}
}
