package loadtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	adminTimeout   = 5 * time.Second
	maxStatusBytes = 16 << 20
	restoreTries   = 3
)

var (
	errNotRestored = errors.New("the tuning was not restored")
	errRetuned     = errors.New("someone else changed the tuning during the test, so it was left as they set it")
)

// admin calls a limiter's admin listener.
type admin struct {
	url, token string
	transport  http.RoundTripper
}

// status is the part of /status that a test reads.
type status struct {
	MaxQPS float64              `json:"max_qps"`
	Alpha  float64              `json:"alpha"`
	Beta   float64              `json:"beta"`
	Mode   adaptive.Mode        `json:"mode"`
	Tuning *adaptive.LiveTuning `json:"tuning"`
	Calls  adaptive.Calls       `json:"calls"`
	// clockAhead is how far the limiter's clock is ahead of this one, in whole seconds.
	clockAhead time.Duration
}

func (s status) decided() int {
	return int(s.Calls.Admitted + s.Calls.Shed + s.Calls.Limited + s.Calls.CutOff)
}

// settings returns the live tuning as JSON, without its end.
func (s status) settings() string {
	if s.Tuning == nil {
		return ""
	}
	text, _ := json.Marshal(s.Tuning.Tuning) // it came from JSON
	return string(text)
}

func (a *admin) status(ctx context.Context) (s status, err error) {
	body, header, err := a.call(ctx, http.MethodGet, "status", nil)
	if err != nil {
		return s, err
	}
	if json.Unmarshal(body, &s) != nil || s.Alpha <= 0 || s.Beta <= 0 {
		return s, fmt.Errorf("--admin: %s has no limiter's /status: give the address of --admin-listen", withoutSecrets(a.url))
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		s.clockAhead = time.Until(date).Truncate(time.Second)
	}
	return s, nil
}

func (a *admin) put(ctx context.Context, tuning adaptive.Tuning, ttl time.Duration) error {
	change := struct {
		adaptive.Tuning
		TTL string `json:"ttl,omitempty"`
	}{Tuning: tuning}
	if ttl > 0 {
		change.TTL = ttl.String()
	}
	body, err := json.Marshal(change)
	if err == nil {
		_, _, err = a.call(ctx, http.MethodPut, "tuning", body)
	}
	return err
}

func (a *admin) call(ctx context.Context, method, page string, body []byte) ([]byte, http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	address, _ := url.JoinPath(a.url, page) // checked with the Config
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	// Without a Client no redirect is followed, so the token goes nowhere else.
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return nil, nil, fmt.Errorf("--admin: cannot reach %s: %s", withoutSecrets(a.url), describeError(err))
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxStatusBytes))
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("--admin: %s /%s: %w", method, page, err)
	case response.StatusCode == http.StatusUnauthorized:
		return nil, nil, errors.New("--admin: the listener wants a token, or another one: set --admin-token or ADAPTIVED_ADMIN_TOKEN")
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, nil, fmt.Errorf("--admin: %s /%s got HTTP %d: %s", method, page, response.StatusCode,
			printable(fmt.Sprintf("%.200s", bytes.TrimSpace(answer))))
	}
	return answer, response.Header, nil
}

// tuner changes α and β, and can put back what it found.
type tuner struct {
	admin    *admin
	original status
	// ours holds the live tunings that this test may have caused, as by status.settings.
	ours    map[string]bool
	changed bool
}

func (a *admin) borrow(ctx context.Context) (*tuner, error) {
	original, err := a.status(ctx)
	// Having no tuning is also what the end of a ttl leaves.
	return &tuner{admin: a, original: original, ours: map[string]bool{"": true, original.settings(): true}}, err
}

func (t *tuner) set(ctx context.Context, setting Setting, ttl time.Duration) error {
	if err := t.checkUntouched(ctx); err != nil {
		return err
	}
	// A ttl covers all that is tuned. Sending the rest again keeps it the same in every trial.
	var tuning adaptive.Tuning
	if was := t.original.Tuning; was != nil {
		tuning = was.Tuning
	}
	tuning.Alpha, tuning.Beta = &setting.Alpha, &setting.Beta
	t.ours[status{Tuning: &adaptive.LiveTuning{Tuning: tuning}}.settings()] = true
	// A call that fails may still have arrived.
	t.changed = true
	return t.admin.put(ctx, tuning, ttl)
}

func (t *tuner) checkUntouched(ctx context.Context) error {
	now, err := t.admin.status(ctx)
	if err == nil && !t.ours[now.settings()] {
		return errRetuned
	}
	return err
}

// remaining returns the original tuning and what is left of its ttl, or nothing if that has run out.
func (t *tuner) remaining() (adaptive.Tuning, time.Duration) {
	was := t.original.Tuning
	if was == nil {
		return adaptive.Tuning{}, 0
	}
	if was.Until.IsZero() {
		return was.Tuning, 0
	}
	if left := time.Until(was.Until) - t.original.clockAhead; left > 0 {
		return was.Tuning, left
	}
	return adaptive.Tuning{}, 0
}

// restore works even after ctx has ended, and tries again since the target may still be overloaded.
func (t *tuner) restore(ctx context.Context) (err error) {
	if !t.changed {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	for range restoreTries {
		if err = t.putBack(ctx); err == nil || errors.Is(err, errRetuned) {
			return err
		}
		time.Sleep(probePause)
	}
	if was := t.original.settings(); was != "" {
		return fmt.Errorf("%w, and was %s: %w", errNotRestored, was, err)
	}
	return fmt.Errorf("%w: %w", errNotRestored, err)
}

func (t *tuner) putBack(ctx context.Context) error {
	if err := t.checkUntouched(ctx); err != nil {
		return err
	}
	tuning, ttl := t.remaining()
	// A PUT cannot unset α or β.
	if tuning.Alpha == nil || tuning.Beta == nil {
		if _, _, err := t.admin.call(ctx, http.MethodDelete, "tuning", nil); err != nil || tuning == (adaptive.Tuning{}) {
			return err
		}
	}
	return t.admin.put(ctx, tuning, ttl)
}
