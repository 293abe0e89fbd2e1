package loadtest

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	highestRate = 100_000
	mostRatios  = 8
)

// Config describes a test. Start from [DefaultConfig].
type Config struct {
	Target, Method string
	// Headers are lines such as "Accept: text/plain".
	Headers []string
	Body    []byte

	// Admin is the URL of the limiter's admin listener, or "" to try no Ratios.
	Admin, AdminToken string
	Ratios            []float64

	MaxRate          float64
	MaxTime, Timeout time.Duration
	// MaxDelay is how much later than the slowest idle answers one may come and count as goodput.
	MaxDelay time.Duration
}

// DefaultConfig lacks only a Target.
func DefaultConfig() Config {
	return Config{
		Method: http.MethodGet, Ratios: []float64{1.1, 1.5, 2, 3},
		MaxRate: 5000, MaxTime: 3 * time.Minute, Timeout: 5 * time.Second, MaxDelay: adaptive.DefaultMaxDelay,
	}
}

// Check names each flag that is wrong. It quotes no URL or header, as those hold secrets.
func (c Config) Check() error {
	var mistakes []error
	require := func(holds bool, format string, values ...any) {
		if !holds {
			mistakes = append(mistakes, fmt.Errorf(format, values...))
		}
	}
	require(isHTTP(c.Target), "--target must be an http or https URL, such as http://127.0.0.1:8080/search")
	require(c.Admin == "" || isHTTP(c.Admin), "--admin must be the admin listener's URL, such as http://127.0.0.1:7071")
	require(httpguts.ValidHeaderFieldValue(c.AdminToken), "--admin-token holds a control character")
	require(httpguts.ValidHeaderFieldName(c.Method), "--method is %q, and must be one word, such as POST", c.Method)
	for i, line := range c.Headers {
		name, value, found := strings.Cut(line, ":")
		require(found && httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value),
			"--header number %d must be one line of the form 'Name: value'", i+1)
	}
	require(c.MaxRate >= 1 && c.MaxRate <= highestRate, "--max-rate is %v, and must be from 1 to %d", c.MaxRate, highestRate)
	require(c.MaxTime >= time.Second && c.MaxTime <= time.Hour, "--max-time is %v, and must be from 1s to 1h", c.MaxTime)
	require(c.Timeout >= time.Millisecond && c.Timeout <= time.Minute, "--timeout is %v, and must be from 1ms to 1m", c.Timeout)
	require(c.MaxDelay >= time.Millisecond && c.MaxDelay <= time.Minute, "--max-delay is %v, and must be from 1ms to 1m", c.MaxDelay)
	unusable := func(ratio float64) bool { return !(ratio >= 1.01 && ratio <= 100) }
	require(len(c.Ratios) >= 1 && len(c.Ratios) <= mostRatios && !slices.ContainsFunc(c.Ratios, unusable),
		"--ratios is %v, and must be 1 to %d numbers from 1.01 to 100", c.Ratios, mostRatios)
	return errors.Join(mistakes...)
}

func isHTTP(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

func (c Config) header() http.Header {
	header := http.Header{}
	for _, line := range c.Headers {
		name, value, _ := strings.Cut(line, ":")
		header.Add(name, strings.TrimSpace(value))
	}
	if _, given := header["User-Agent"]; !given {
		header.Set("User-Agent", "adaptived-loadtest")
	}
	return header
}

// withoutSecrets shows a checked URL without its user, query and fragment, and
// with only those parts of its path that are plain words or versions.
func withoutSecrets(address string) string {
	u, _ := url.Parse(address)
	plain := regexp.MustCompile(`^([a-z._-]{0,16}|v?[0-9]{1,2})$`)
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments {
		if !plain.MatchString(segment) {
			segments[i] = "…"
		}
	}
	shown := u.Scheme + "://" + u.Host + strings.Join(segments, "/")
	if u.RawQuery != "" {
		shown += "?…"
	}
	return shown
}
