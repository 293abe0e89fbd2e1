package adaptiveadmin

import (
	"fmt"
	"net/http"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// maxLookupBytes holds the longest key and resource with every byte escaped.
const maxLookupBytes = 3*(adaptive.MaxKeyBytes+adaptive.MaxResourceBytes) + len("key=&resource=")

// lookup is how one caller would be treated now.
type lookup struct {
	Verdict, Summary string
	// ShownAs is the key's name on the page, if that is abridged.
	ShownAs string
	Rules   []tableRow
}

func (h *Handler) serveLookup(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, int64(maxLookupBytes))
	if err := r.ParseForm(); err != nil {
		newAPIError(http.StatusBadRequest, "the form, of at most %d bytes, was not read: %v", maxLookupBytes, err).write(w)
		return
	}
	call := adaptive.Request{Key: r.PostForm.Get("key"), Resource: r.PostForm.Get("resource")}
	e, err := h.limiter.Explain(r.Context(), call)
	if err != nil {
		newAPIError(http.StatusBadRequest, "%v", err).write(w)
		return
	}
	verdicts := map[string]string{"allow": "A call would pass", "wait": "A call would wait", "degrade": "A call would get a fallback", "refuse": "A call would be refused"}
	found := lookup{Verdict: verdicts[e.Decision], Summary: e.Summary}
	if shown := h.limiter.ShownKey(call.Key); shown != call.Key {
		found.ShownAs = shown
	}
	for _, rule := range e.Rules {
		left, full := "", ""
		if q := rule.QuotaExplanation; q != nil {
			if left = fmt.Sprint(q.Remaining); q.ResetMillis > 0 {
				full = roughly(max(time.Duration(q.ResetMillis)*time.Millisecond, time.Second))
			}
		}
		found.Rules = append(found.Rules, tableRow{Name: rule.Name, Cells: []string{rule.Limit, left, full}})
	}
	servePart(w, h.page().live.Lookup("lookup"), found)
}
