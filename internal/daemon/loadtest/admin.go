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
		return nil, nil, fmt.Errorf("--admin: %s /%s: %s", method, page, describeError(err))
	case response.StatusCode == http.StatusUnauthorized:
		return nil, nil, errors.New("--admin: the listener wants a token, or another one: set --admin-token or ADAPTIVED_ADMIN_TOKEN")
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, nil, fmt.Errorf("--admin: %s /%s got HTTP %d: %s", method, page, response.StatusCode,
			printable(fmt.Sprintf("%.200s", bytes.TrimSpace(answer))))
	}
	return answer, response.Header, nil
}
