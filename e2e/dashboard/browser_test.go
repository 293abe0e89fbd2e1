package dashboard_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
	"github.com/adaptived/adaptived/internal/testkit/testprogram"
	"github.com/adaptived/adaptived/signals"
)

// otherName resolves to 127.0.0.1, as in DNS rebinding. The browser can resolve no other name.
const otherName = "other.test"

// patience is reached only when a test fails.
const patience = 3 * time.Minute

const token = "correct-horse"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// steadyMemory keeps the test machine's load out of the results.
type steadyMemory struct{}

func (steadyMemory) Read() signals.Reading {
	return signals.Reading{Memory: signals.Value{Value: 0.25, Known: true}}
}

func newDashboard(t *testing.T, token string, rules ...adaptive.Rule) (*adaptiveadmin.Handler, *adaptive.Limiter) {
	t.Helper()
	limiter, err := adaptive.New(adaptive.WithPolicy(adaptive.Policy{Rules: rules}),
		adaptive.WithSignals(steadyMemory{}), adaptive.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(limiter.Close)
	h, err := adaptiveadmin.New(limiter, adaptiveadmin.WithToken(token))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h, limiter
}

func TestInABrowser(t *testing.T) {
	certificate := newCertificate(t)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testprogram.Find(t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("ignore-certificate-errors-spki-list", certificate.keyHash),
		chromedp.Flag("host-resolver-rules", "MAP "+otherName+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	defer stop()
	browser, closeBrowser := chromedp.NewContext(allocator)
	defer closeBrowser()
	if err := chromedp.Do(browser); err != nil {
		t.Fatal(err)
	}
	// A browser that is killed leaves its temporary directories behind.
	defer func() {
		ctx, cancel := context.WithTimeout(browser, time.Minute)
		defer cancel()
		if err := chromedp.Cancel(ctx); err != nil {
			t.Log("closing the browser:", err)
		}
	}()
	t.Run("watching and tuning", func(t *testing.T) { watchAndTune(t, openTab(browser, t)) })
	t.Run("editing the settings", func(t *testing.T) { editTheSettings(t, openTab(browser, t)) })
	t.Run("looking up a key", func(t *testing.T) { lookUpAKey(t, openTab(browser, t)) })
	t.Run("a daemon behind TLS", func(t *testing.T) {
		program := buildDaemon(t) // before the tab, whose time is limited
		useADaemonBehindTLS(t, openTab(browser, t), certificate, program)
	})
	t.Run("giving the token", func(t *testing.T) { giveTheToken(t, openTab(browser, t)) })
	t.Run("other sites", func(t *testing.T) { keepOtherSitesOut(t, openTab(browser, t)) })
}

func watchAndTune(t *testing.T, b *tab) {
	const rule, key = `<img src=x onerror="alert(1)">`, `</th><i id=key>&amp;`
	h, limiter := newDashboard(t, "", adaptive.Rule{Name: rule, Algorithm: adaptive.FixedWindow, Limit: adaptive.Per(0, time.Second)})
	var down atomic.Bool
	server := httptest.NewServer(http.StripPrefix("/ops/limiter", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		for range 100 {
			d, _ := limiter.Admit(t.Context(), adaptive.Request{Key: key})
			d.Done(adaptive.Success)
		}
		h.ServeHTTP(w, r)
	})))
	defer server.Close()
	wantSettings := func(want string) {
		t.Helper()
		s := limiter.Status()
		if got := fmt.Sprint(s.Alpha, s.Beta, s.Mode, s.Tuning != nil && !s.Tuning.Until.IsZero()); got != want {
			t.Fatalf("alpha, beta, the mode and whether they expire are %s, want %s", got, want)
		}
	}

	b.do(chromedp.EmulateViewport(360, 800), chromedp.Navigate(server.URL+"/ops/limiter"))
	b.waitFor("#state", "the rule “"+rule+"”")
	b.waitFor("#rules", rule)
	b.waitFor("#keys", key)
	b.want(`document.querySelector("main img, main i") === null`)
	b.want(`document.documentElement.scrollWidth <= 360 && getComputedStyle(document.querySelector("#rates .line")).fill === "none"`)

	// A refresh brings another source's change, and leaves alone what is being typed.
	b.retype("#alpha", "0.65")
	if err := limiter.Tune(adaptive.Tuning{Alpha: new(0.7), Beta: new(1.3)}, 0); err != nil {
		t.Fatal(err)
	}
	b.waitFor("#rates", "α 0.7, β 1.3")
	b.want(`document.activeElement.id === "alpha" && document.activeElement.value === "0.65" && document.querySelector("#beta").value === "1.3"`)

	b.do(press("[value=lenient]"), chromedp.SetValue(chromedp.CSS("#ttl"), "1h"), press("#apply"))
	b.waitFor("#outcome", "Applied.")
	wantSettings("0.65 1.3 lenient true")
	b.waitFor("#rates", "α 0.65, lenient")
	b.waitFor("#in-force", "tuned for another")

	b.do(press("#undo"))
	b.waitFor("#outcome", "Back to")
	b.waitFor("#ratio", "β/α = 1.5")
	wantSettings("0.8 1.2 adaptive false")
	if complaints := b.complaints(); len(complaints) > 0 {
		t.Errorf("the console has %q", complaints)
	}

	b.retype("#beta", "0.5"+kb.Enter)
	b.waitFor("#outcome", "Nothing changed: beta is 0.5")
	wantSettings("0.8 1.2 adaptive false")

	down.Store(true)
	b.waitFor("#trouble", "adaptived is unreachable")
	down.Store(false)
	b.waitFor("#link", "Live")

	b.mu.Lock()
	defer b.mu.Unlock()
	outside := func(url string) bool {
		return !strings.HasPrefix(url, server.URL+"/ops/limiter") && !strings.HasPrefix(url, "data:")
	}
	if len(b.requested) == 0 || slices.ContainsFunc(b.requested, outside) {
		t.Errorf("the page requested %q", b.requested)
	}
}

func editTheSettings(t *testing.T, b *tab) {
	h, limiter := newDashboard(t, "")
	server := httptest.NewServer(h)
	defer server.Close()
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(server.URL))
	b.waitFor("#in-force", "as configured")

	b.do(press("#apply"))
	b.waitFor("#outcome", "Nothing to apply")
	for _, typed := range []string{kb.Backspace, "1.2.3"} {
		b.retype("#beta", typed+kb.Enter)
		b.waitFor("#outcome", "Nothing changed: β must be a number")
	}
	if tuning := limiter.Status().Tuning; tuning != nil {
		t.Fatalf("the tuning is %+v", tuning)
	}

	if err := limiter.Tune(adaptive.Tuning{Mode: new(adaptive.Observe)}, time.Hour); err != nil {
		t.Fatal(err)
	}
	end := limiter.Status().Tuning.Until
	b.do(chromedp.Reload())
	b.waitFor("#in-force", "tuned for another")
	b.retype("#beta", "1,5"+kb.Enter)
	b.waitFor("#outcome", "Applied.")
	if s := limiter.Status(); s.Beta != 1.5 || s.Tuning.Until.Sub(end).Abs() > patience {
		t.Fatalf("beta is %v, and observe mode ends at %v, want 1.5 and %v", s.Beta, s.Tuning.Until, end)
	}

	b.do(chromedp.Focus(chromedp.CSS("#ttl")), chromedp.KeyEvent(kb.ArrowDown), press("#apply"))
	b.waitFor("#in-force", "tuned until reset")
	if s := limiter.Status(); s.Beta != 1.5 || s.Mode != adaptive.Observe || s.Tuning.Alpha != nil {
		t.Errorf("a new end changed the tuning to %+v", s.Tuning)
	}
}

func lookUpAKey(t *testing.T, b *tab) {
	const rule, key = "<i>closed", "sk_live_0123456789+&=abcdefghijklmn"
	h, limiter := newDashboard(t, "", adaptive.Rule{Name: rule, Limit: adaptive.Per(0, time.Second)})
	server := httptest.NewServer(h)
	defer server.Close()
	_, _ = limiter.Allow(t.Context(), adaptive.Request{Key: key})
	shown := limiter.Status().MostRefused[0].Key

	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(server.URL))
	b.waitFor("#in-force", "as configured")
	b.retype("#lookup-key", key+kb.Enter)
	b.waitFor("#found", "A call would be refused")
	b.waitFor("#found code", shown)
	b.waitFor("#found td", rule)
}

func giveTheToken(t *testing.T, b *tab) {
	h, limiter := newDashboard(t, token)
	server := httptest.NewServer(h)
	defer server.Close()
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(byOtherName(server)))
	b.waitFor("#unlock", "needs the admin token")
	b.retype("#token", "wrong"+kb.Enter)
	b.waitFor("#unlock", "That token is wrong.")
	b.retype("#token", token+kb.Enter)
	b.waitFor("#in-force", "as configured")

	b.do(chromedp.Reload())
	b.waitFor("#in-force", "as configured")
	b.do(chromedp.Click(chromedp.CSS("[value=observe]")), chromedp.Click(chromedp.CSS("#apply")))
	b.waitFor("#in-force", "In force: observe")
	if tuning := limiter.Status().Tuning; tuning.Alpha != nil || tuning.Beta != nil {
		t.Errorf("controls that were not touched were sent: %+v", tuning)
	}
}

func keepOtherSitesOut(t *testing.T, b *tab) {
	h, limiter := newDashboard(t, "")
	blank := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<!doctype html><body>") })
	mux := http.NewServeMux()
	mux.Handle("/", h)
	mux.Handle("/metrics", h.GuardMetrics(blank))
	mux.Handle("/site", blank)
	server := httptest.NewServer(mux)
	defer server.Close()

	b.do(chromedp.Navigate(byOtherName(server) + "/site"))
	got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(`(async (admin) => {
		const put = {method: "PUT", body: '{"mode":"observe"}'};
		const asScraper = {headers: {"User-Agent": "Prometheus/3.0.0", "Connection": "close", "X-Forwarded-For": "127.0.0.1"}};
		const calls = [["/status"], ["/tuning", put], ["/metrics", asScraper], [admin + "/status"], [admin + "/tuning", put]];
		return (await Promise.all(calls.map((call) => fetch(...call).then((r) => r.status, () => "blocked")))).join(" ");
	})(%q)`, server.URL), chromedp.EvalAwaitPromise))
	if want := "403 403 403 blocked blocked"; err != nil || got != want || limiter.Mode() != adaptive.Adaptive {
		t.Errorf("the page got %q, %v, and the mode is %v; want %q", got, err, limiter.Mode(), want)
	}
}

func byOtherName(server *httptest.Server) string {
	return strings.Replace(server.URL, "127.0.0.1", otherName, 1)
}

// tab keeps what its page logs and requests.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu                sync.Mutex
	logged, requested []string
}

func openTab(browser context.Context, t *testing.T) *tab {
	ctx, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	ctx, cancel := context.WithTimeout(ctx, patience)
	t.Cleanup(cancel)
	b := &tab{t: t, ctx: ctx}
	if err := chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			b.requested = append(b.requested, e.Request.URL)
		case *cdplog.EventEntryAdded:
			if e.Entry.Level == "error" {
				b.logged = append(b.logged, e.Entry.Text)
			}
		case *runtime.EventExceptionThrown:
			b.logged = append(b.logged, e.ExceptionDetails.Text)
		case *runtime.EventConsoleAPICalled:
			b.logged = append(b.logged, fmt.Sprint("console.", e.Type))
		}
	}); err != nil {
		t.Fatal(err)
	}
	// The page gives up on a call after a few seconds, which a loaded machine can take.
	if _, err := chromedp.Call(ctx, cdppage.AddScriptToEvaluateOnNewDocument, cdppage.AddScriptToEvaluateOnNewDocumentParams{
		Source: "AbortSignal.timeout = () => new AbortController().signal",
	}); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *tab) complaints() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.logged)
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatalf("%v; the console has %q", err, b.complaints())
	}
}

func (b *tab) holds(condition string) bool {
	b.t.Helper()
	holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](condition))
	if err != nil {
		b.t.Fatalf("%s: %v; the console has %q", condition, err, b.complaints())
	}
	return holds
}

func (b *tab) want(condition string) {
	b.t.Helper()
	if !b.holds(condition) {
		b.t.Errorf("not so: %s", condition)
	}
}

// waitFor waits until an element is visible and has the text.
func (b *tab) waitFor(selector, text string) {
	b.t.Helper()
	for !b.holds(fmt.Sprintf(`[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.textContent.includes(%q))`, selector, text)) {
		time.Sleep(25 * time.Millisecond)
	}
}

// press uses the keyboard, since on a narrow page a click could miss a control that the first figures move.
func press(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Steps(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(" "))
}

func (b *tab) retype(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.Evaluate[chromedp.Void](`document.activeElement.select()`), chromedp.KeyEvent(keys))
}
