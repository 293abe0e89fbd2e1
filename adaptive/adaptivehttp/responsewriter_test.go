package adaptivehttp_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

func TestOutcomes(t *testing.T) {
	const broken = 0
	sending := func(statuses ...int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for _, status := range statuses {
				w.WriteHeader(status)
			}
		}
	}
	then500 := func(first func(http.ResponseWriter)) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			first(w)
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
	copying := func(text string) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(text)) }
	}
	for name, c := range map[string]struct {
		next   http.HandlerFunc
		status int
		want   adaptive.Calls
	}{
		"silence":                   {sending(), 200, oneSuccess},
		"499":                       {sending(499), 499, oneSuccess},
		"500":                       {sending(500), 500, oneFailure},
		"early hints, then 503":     {sending(103, 503), 503, oneFailure},
		"early hints, then silence": {sending(103), 200, oneSuccess},
		"500, then 200":             {sending(500, 200), 500, oneFailure},
		"bytes, then 500":           {then500(func(w http.ResponseWriter) { _, _ = w.Write([]byte("x")) }), 200, oneSuccess},
		"string, then 500":          {then500(func(w http.ResponseWriter) { _, _ = io.WriteString(w, "x") }), 200, oneSuccess},
		"copy, then 500":            {then500(copying("x")), 200, oneSuccess},
		"empty copy, then 500":      {then500(copying("")), 500, oneFailure},
		"flushed 500": {func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
			w.(http.Flusher).Flush()
		}, 500, oneFailure},
		"shed further in":     {refusing("overload", 503), 503, oneIgnored},
		"breaker further in":  {refusing("breaker", 503), 503, oneIgnored},
		"limited further in":  {refusing("rule", 429), 429, oneIgnored},
		"degraded further in": {refusing("rule", 200), 200, oneIgnored},
		"panic":               {func(http.ResponseWriter, *http.Request) { panic("broken") }, broken, oneFailure},
		"abort after 200": {func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusOK)
			panic(http.ErrAbortHandler)
		}, broken, oneFailure},
		"Goexit": {func(http.ResponseWriter, *http.Request) { runtime.Goexit() }, broken, oneFailure},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, major int) {
				s := newSite(t, major, c.next)
				if status, _, err := s.get("/"); status != c.status {
					t.Errorf("status is %d (%v), want %d", status, err, c.status)
				}
				<-s.served
				wantCalls(t, s.limiter, c.want)
			})
		})
	}
}

func TestPanicKeepsItsValueAndFreesTheSlot(t *testing.T) {
	l, value := newLimiter(t), errors.New("broken")
	defer func() {
		if got, _ := recover().(error); !errors.Is(got, value) {
			t.Errorf("recovered %v, want %v", got, value)
		}
		wantCalls(t, l, oneFailure)
	}()
	record(adaptivehttp.Handler(l, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(value) })), http.MethodGet, "/")
}

func TestClientThatHungUpIsIgnored(t *testing.T) {
	for name, ending := range map[string]http.HandlerFunc{
		"200":   answering(http.StatusOK),
		"502":   answering(http.StatusBadGateway),
		"abort": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, major int) {
				ctx, hangUp := context.WithCancel(t.Context())
				s := newSite(t, major, func(w http.ResponseWriter, r *http.Request) {
					hangUp()
					<-r.Context().Done()
					ending(w, r)
				})
				request, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil)
				if response, err := s.Client().Do(request); err == nil {
					response.Body.Close()
				}
				<-s.served
				wantCalls(t, s.limiter, oneIgnored)
			})
		})
	}
}

func TestDeadlineInTheHandler(t *testing.T) {
	for name, c := range map[string]struct {
		ending http.HandlerFunc
		want   adaptive.Calls
	}{
		"gives up":        {func(http.ResponseWriter, *http.Request) {}, oneFailure},
		"writes too late": {func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "late") }, oneFailure},
		"long poll ends":  {answering(http.StatusNoContent), oneSuccess},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLimiter(t)
				slow := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					time.Sleep(2 * time.Second)
					c.ending(w, r)
				})
				record(http.TimeoutHandler(adaptivehttp.Handler(l, slow), time.Second, ""), http.MethodGet, "/")
				time.Sleep(2 * time.Second)
				wantCalls(t, l, c.want)
			})
		})
	}
}

func TestStreamGivesItsSlotBack(t *testing.T) {
	for name, flush := range map[string]func(*testing.T, http.ResponseWriter){
		"Flusher": func(_ *testing.T, w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"ResponseController": func(t *testing.T, w http.ResponseWriter) {
			if err := http.NewResponseController(w).Flush(); err != nil {
				t.Error(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, major int) {
				var s *site
				flushed := make(chan struct{})
				s = newSite(t, major, func(w http.ResponseWriter, _ *http.Request) {
					_, _ = io.WriteString(w, "first\n")
					if n := s.limiter.Status().InFlight; n != 1 {
						t.Errorf("%d in flight before the flush, want 1", n)
					}
					flush(t, w)
					close(flushed)
					<-w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
				})
				response, err := s.Client().Get(s.URL)
				if err != nil {
					t.Fatal(err)
				}
				if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" {
					t.Errorf("read %q, %v", line, err)
				}
				<-flushed
				wantCalls(t, s.limiter, oneSuccess)
				response.Body.Close()
				<-s.served
				wantCalls(t, s.limiter, oneSuccess)
			})
		})
	}
}

func TestHijackGivesTheSlotBack(t *testing.T) {
	s := newSite(t, 1, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.Copy(conn, buffered.Reader)
	})
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(conn, "GET /socket HTTP/1.1\r\nHost: test\r\n\r\necho\n")
	if line, err := bufio.NewReader(conn).ReadString('\n'); line != "echo\n" {
		t.Errorf("read %q, %v", line, err)
	}
	wantCalls(t, s.limiter, oneSuccess)
	conn.Close()
	<-s.served
	wantCalls(t, s.limiter, oneSuccess)
}

func TestResponseControllerReachesTheServer(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, major int) {
		s := newSite(t, major, func(w http.ResponseWriter, _ *http.Request) {
			c, later := http.NewResponseController(w), time.Now().Add(time.Hour)
			if err := errors.Join(c.SetReadDeadline(later), c.SetWriteDeadline(later), c.EnableFullDuplex()); err != nil {
				t.Error(err)
			}
			if _, hijacks := w.(http.Hijacker); hijacks != (major == 1) {
				t.Errorf("Hijacker is %t on HTTP/%d", hijacks, major)
			}
		})
		if status, _, err := s.get("/"); status != http.StatusOK {
			t.Errorf("status is %d, %v", status, err)
		}
	})
}

// plainWriter hides every optional method of a writer.
type plainWriter struct{ http.ResponseWriter }

// unwrappingWriter is outer middleware that offers them only through Unwrap.
type unwrappingWriter struct{ http.ResponseWriter }

func (w unwrappingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestFlushIsOfferedOnlyWhereItWorks(t *testing.T) {
	for _, c := range []struct {
		outer   http.ResponseWriter
		flushes bool
		want    adaptive.Calls
	}{
		{plainWriter{httptest.NewRecorder()}, false, oneFailure},
		{unwrappingWriter{httptest.NewRecorder()}, true, oneSuccess},
	} {
		l := newLimiter(t)
		adaptivehttp.Handler(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, offered := w.(http.Flusher)
			if err := http.NewResponseController(w).Flush(); offered != c.flushes || (err == nil) != c.flushes {
				t.Errorf("under %T, Flusher is %t and Flush returned %v", c.outer, offered, err)
			}
			w.WriteHeader(http.StatusInternalServerError)
		})).ServeHTTP(c.outer, httptest.NewRequest(http.MethodGet, "/", nil))
		wantCalls(t, l, c.want)
	}
}

// fileSpy notes whether a connection was handed a file, which is what sendfile needs.
type fileSpy struct {
	net.Listener
	handed chan bool
}

type spiedConn struct {
	*net.TCPConn
	handed chan bool
}

func (l fileSpy) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return spiedConn{conn.(*net.TCPConn), l.handed}, nil
}

func (c spiedConn) ReadFrom(source io.Reader) (int64, error) {
	if limited, ok := source.(*io.LimitedReader); ok {
		_, isFile := limited.R.(*os.File)
		c.handed <- isFile
	}
	return c.TCPConn.ReadFrom(source)
}

func TestFilesAreServedWhole(t *testing.T) {
	name, content := filepath.Join(t.TempDir(), "big.txt"), strings.Repeat("0123456789", 20_000)
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	serveFile := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, name) })
	fetch := func(t *testing.T, s *site) {
		if _, body, err := s.get("/"); body != content {
			t.Errorf("got %d bytes (%v), want %d", len(body), err, len(content))
		}
	}
	onBothProtocols(t, func(t *testing.T, major int) { fetch(t, newSite(t, major, serveFile)) })

	t.Run("sendfile", func(t *testing.T) {
		server := httptest.NewUnstartedServer(adaptivehttp.Handler(newLimiter(t), serveFile))
		spy := fileSpy{server.Listener, make(chan bool, 1)}
		server.Listener = spy
		server.Start()
		defer server.Close()
		fetch(t, &site{Server: server})
		if len(spy.handed) == 0 || !<-spy.handed {
			t.Error("the connection was not handed the file")
		}
	})
}

func TestOuterMiddlewareSeesThePattern(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.PathValue("id")) })
	s := newSite(t, 1, mux.ServeHTTP)
	if _, body, err := s.get("/users/42"); body != "42" {
		t.Errorf("body is %q, %v", body, err)
	}
	if pattern := (<-s.served).Pattern; pattern != "GET /users/{id}" {
		t.Errorf("the outer request's pattern is %q", pattern)
	}
}

func TestUploadsLeaveNoTemporaryFiles(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, major int) {
		spilled := make(chan string, 1)
		s := newSite(t, major, func(_ http.ResponseWriter, r *http.Request) {
			defer close(spilled)
			_ = r.ParseMultipartForm(0)
			if file, _, err := r.FormFile("upload"); err == nil {
				spilled <- file.(*os.File).Name()
				file.Close()
			}
		})
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		part, _ := form.CreateFormFile("upload", "a.txt")
		_, _ = io.WriteString(part, "content")
		form.Close()
		response, err := s.Client().Post(s.URL, form.FormDataContentType(), &body)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		name := <-spilled
		if name == "" {
			t.Fatal("the upload was not parsed")
		}
		// net/http may remove the file just after it has answered.
		for giveUp := time.Now().Add(20 * time.Second); time.Now().Before(giveUp); time.Sleep(time.Millisecond) {
			if _, err := os.Stat(name); errors.Is(err, os.ErrNotExist) {
				return
			}
		}
		t.Errorf("%s was left behind", name)
	})
}

// refusing answers as a limiter further in does.
func refusing(reason string, status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Adaptived-Reason", reason)
		w.WriteHeader(status)
	}
}
