package sidecar

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/testkit/testprogram"
	"github.com/adaptived/adaptived/limiters/redisstore"
	"github.com/adaptived/adaptived/signals"
)

type everySignal struct{}

func (everySignal) Read() signals.Reading {
	low := signals.Value{Value: 0.25, Known: true}
	return signals.Reading{CPU: low, Memory: low, MemoryAhead: low, Goroutines: signals.Value{Value: 9, Known: true}}
}

// scrapeWithEveryFeature returns /metrics before the first call, and once latency has been measured.
func scrapeWithEveryFeature(t *testing.T) (fresh, used string) {
	// A Redis that hangs up has the same series as one that answers.
	redis := listen(t)
	t.Cleanup(func() { redis.Close() })
	go func() {
		for conn, err := redis.Accept(); err == nil; conn, err = redis.Accept() {
			conn.Close()
		}
	}()
	store, err := redisstore.Open("redis://"+redis.Addr().String(), redisstore.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	s := newSidecar(t, 10, adaptive.WithStore(store), adaptive.WithSignals(everySignal{}), adaptive.WithMinQPS(1e6), adaptive.WithPolicy(adaptive.Policy{
		Rules:     []adaptive.Rule{{Name: "shared", Per: []string{"key"}, Limit: adaptive.Per(1e6, time.Second), Shared: true}},
		Resources: []adaptive.Resource{{Match: []string{"/own/*"}, Isolate: true}},
	}))
	r := start(t, s, listen(t))
	scrape := func() string { return r.get(r.admin+"/metrics").want(t, http.StatusOK, "").body }
	fresh = scrape()

	if err := s.limiter.Tune(adaptive.Tuning{Mode: new(adaptive.Strict)}, time.Hour); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		own, plain := s.lease(t, "resource=/own/secret&key=secret"), s.lease(t, "resource=/secret&key=secret")
		time.Sleep(5 * time.Millisecond)
		s.report(own, "success")
		s.report(plain, "success")
		if now := s.limiter.Status(); now.NoLoadLatency > 0 && now.Cause != "" && now.Isolated[0].Cause != "" && now.CPU.Known && now.Routes[0].NoLoadLatency > 0 {
			return fresh, scrape()
		}
	}
	t.Fatalf("the loop measured nothing: %+v", s.limiter.Status())
	return "", ""
}

func TestMetricsAndTheQueriesThatAreShipped(t *testing.T) {
	fresh, used := scrapeWithEveryFeature(t)
	alerts, panels := alertQueries(t), dashboardQueries(t)

	t.Run("the daemon's own", func(t *testing.T) {
		for _, want := range []string{"leases_limit 10\n", "leases_expired_total 0\n", "redis_up 0\n", "go_goroutines ", "go_build_info{", "process_start_time_seconds "} {
			if !strings.Contains(used, "\nadaptived_"+want) {
				t.Errorf("no adaptived_%s", want)
			}
		}
		if strings.Contains(used, "secret") {
			t.Errorf("a caller's key or path is in:\n%s", used)
		}
	})
	t.Run("promtool accepts the page", func(t *testing.T) { promtool(t, used, "check", "metrics") })
	t.Run("every query parses", func(t *testing.T) {
		rules := "groups:\n- name: all\n  rules:\n"
		for i, q := range slices.Concat(alerts, panels) {
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(q.Expr, "$__rate_interval", "1m"))
		}
		file := filepath.Join(t.TempDir(), "rules.yml")
		if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
			t.Fatal(err)
		}
		promtool(t, "", "check", "rules", file)
	})
	t.Run("alerts find their series from the start", func(t *testing.T) {
		// Prometheus makes the first, and the latency alert does without the second.
		catalogOf(fresh+"up 1\nadaptived_no_load_latency_seconds 1\n").wantKnown(t, alerts)
	})
	t.Run("queries name what is there", func(t *testing.T) {
		catalogOf(used+"up 1\n").wantKnown(t, slices.Concat(alerts, panels))
	})
	t.Run("a wrong name would be found", func(t *testing.T) {
		known := catalogOf(used)
		for wrong, q := range map[string]query{
			"adaptived_accepted_total": {Expr: `rate(adaptived_accepted_total[1m])`},
			"cause":                    {Expr: `adaptived_refused_total{cause!="rule"} + adaptived_enforcing_cause`},
			"refused":                  {Expr: `adaptived_decisions_total{result=~"degrade|refused"}`},
			"priority":                 {Expr: `sum by (priority) (adaptived_refused_total)`},
			"rule":                     {Expr: `adaptived_refused_total`, Legend: "{{rule}}"},
		} {
			if got := known.unknownIn(q); !slices.Contains(got, wrong) {
				t.Errorf("%v has the unknown names %q, want %s", q, got, wrong)
			}
		}
	})
}

func promtool(t *testing.T, stdin string, arguments ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testprogram.Find(t, "promtool"), arguments...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", arguments, err, out)
	}
}

type query struct {
	Expr   string `json:"expr"`
	Legend string `json:"legendFormat"`
}

func deployed(t *testing.T, name string) []byte {
	text, err := os.ReadFile(filepath.Join("../../../deploy", name))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func alertQueries(t *testing.T) (queries []query) {
	var file struct{ Groups []struct{ Rules []query } }
	text := deployed(t, "prometheus/alerts.yml")
	err := yaml.Unmarshal(text, &file)
	for _, group := range file.Groups {
		queries = append(queries, group.Rules...)
	}
	if want := strings.Count(string(text), " expr:"); err != nil || len(queries) != want {
		t.Fatalf("read %d of %d alerts: %v", len(queries), want, err)
	}
	return queries
}

func dashboardQueries(t *testing.T) (queries []query) {
	var file struct {
		Panels     []struct{ Targets []query }
		Templating struct{ List []struct{ Query string } }
	}
	text := deployed(t, "grafana/adaptived.json")
	err := json.Unmarshal(text, &file)
	for _, panel := range file.Panels {
		queries = append(queries, panel.Targets...)
	}
	for _, variable := range file.Templating.List {
		if parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); parts != nil {
			queries = append(queries, query{parts[1], "{{" + parts[2] + "}}"})
		}
	}
	if want := strings.Count(string(text), `"expr"`) + strings.Count(string(text), "label_values("); err != nil || len(queries) != want {
		t.Fatalf("read %d of the dashboard's %d queries: %v", len(queries), want, err)
	}
	return queries
}

// catalog holds the values of each label of each metric in a scrape.
type catalog map[string]map[string][]string

// pairsIn returns each label's name and value from the text between a series' or a selector's braces.
func pairsIn(text string) [][]string {
	return regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"([^"]*)"`).FindAllStringSubmatch(text, -1)
}

func catalogOf(scrape string) catalog {
	c := catalog{}
	for _, series := range regexp.MustCompile(`(?m)^(\w+)(.*)`).FindAllStringSubmatch(scrape, -1) {
		name := series[1]
		if c[name] == nil {
			c[name] = map[string][]string{"job": {"adaptived", "$job"}, "instance": {"$instance"}}
		}
		for _, pair := range pairsIn(series[2]) {
			c[name][pair[1]] = append(c[name][pair[1]], pair[2])
		}
	}
	return c
}

func (c catalog) wantKnown(t *testing.T, queries []query) {
	t.Helper()
	for _, q := range queries {
		if unknown := c.unknownIn(q); len(unknown) > 0 || q.Expr == "" {
			t.Errorf("the scrape has no %q, for %q", unknown, q.Expr)
		}
	}
}

// unknownIn returns the metrics, labels and label values in q that c lacks.
func (c catalog) unknownIn(q query) (unknown []string) {
	// Without its groupings and ranges, a query's words are functions, operators and metrics.
	grouping := regexp.MustCompile(`\b(?:by|without|on|ignoring) \(([^)]*)\)|\[[^]]*\]|\{\{(\w+)\}\}`)
	labels := map[string]bool{}
	for _, word := range regexp.MustCompile(`\b([a-z_]\w*)(\{[^}]*\}|\s*\()?`).FindAllStringSubmatch(grouping.ReplaceAllString(q.Expr, ""), -1) {
		metric, isKnown := c[word[1]]
		if !isKnown && !strings.HasSuffix(word[2], "(") && !slices.Contains([]string{"and", "or", "unless"}, word[1]) {
			unknown = append(unknown, word[1])
		}
		for label := range metric {
			labels[label] = true
		}
		for _, pair := range pairsIn(word[2]) {
			for value := range strings.SplitSeq(pair[2], "|") {
				if values, has := metric[pair[1]]; !has {
					unknown = append(unknown, pair[1])
				} else if !slices.Contains(values, value) {
					unknown = append(unknown, value)
				}
			}
		}
	}
	for _, list := range grouping.FindAllStringSubmatch(q.Expr+q.Legend, -1) {
		for label := range strings.FieldsSeq(strings.ReplaceAll(list[1]+list[2], ",", " ")) {
			if !labels[label] {
				unknown = append(unknown, label)
			}
		}
	}
	return unknown
}
