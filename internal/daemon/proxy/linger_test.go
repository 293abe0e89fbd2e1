package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/adapter/linger"
)

// newEarlyRig answers each of earlyAnswers without reading the request's body.
func newEarlyRig(t *testing.T) *rig {
	return newPipedRig(t, func(http.ResponseWriter, *http.Request) {}, withPolicy(adaptive.Policy{
		Rules: []adaptive.Rule{
			{Name: "closed", Match: adaptive.Match{Resource: []string{"/closed"}}, Limit: adaptive.Per(0, time.Second)},
			{Name: "cheap", Match: adaptive.Match{Resource: []string{"/cheap"}}, Limit: adaptive.Per(0, time.Second), OnLimit: adaptive.Degrade},
		},
		Resources: []adaptive.Resource{{Match: []string{"/cheap"}, Fallback: &degrade.Response{Body: "[]"}}},
	}), func(r *rig) { r.upstream.usual = &http.Transport{DialContext: closedPipes().dial} })
}

func closedPipes() *pipes {
	p := newPipes()
	p.Close()
	return p
}

var earlyAnswers = map[string]int{
	"/closed": http.StatusTooManyRequests, "/cheap": http.StatusOK, "/dead": http.StatusBadGateway, "http:pathless": http.StatusBadRequest,
}

func TestAClientThatSendsAllOfItsBodyIsNotReset(t *testing.T) {
	const size = 1 << 20
	content := strings.Repeat("x", size)
	for target, status := range earlyAnswers {
		for name, rest := range map[string]string{
			"with a length": fmt.Sprintf("Content-Length: %d\r\n\r\n%s", size, content),
			"with Expect":   fmt.Sprintf("Expect: 100-continue\r\nContent-Length: %d\r\n\r\n%s", size, content),
			"in chunks":     fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", size, content),
		} {
			t.Run(target+" "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := newEarlyRig(t)
					conn, sent := r.send("POST "+target+" HTTP/1.1\r\nHost: a\r\n"), make(chan error, 1)
					// A pipe has no buffer to hold the answer meanwhile.
					go func() { _, err := io.WriteString(conn, rest); sent <- err }()
					if r.want(conn.reply(), status, ""); <-sent != nil {
						t.Error("the connection was closed before the body had been sent")
					}
				})
			})
		}
	}
}

func TestAClientThatWaitsToContinueHasAllOfItsAnswerAtOnce(t *testing.T) {
	for target, status := range earlyAnswers {
		synctest.Test(t, func(t *testing.T) {
			r, start := newEarlyRig(t), time.Now()
			conn := r.send("POST " + target + " HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 8388608\r\n\r\n")
			if r.want(conn.reply(), status, ""); time.Since(start) > 0 {
				t.Errorf("%s was answered after %v", target, time.Since(start))
			}
		})
	}
}

func TestAnUnwantedBodyIsReadWithinBounds(t *testing.T) {
	for name, c := range map[string]struct {
		chunk       int
		pause, time time.Duration
	}{
		"endless":   {1 << 20, 0, 0},
		"trickling": {1, linger.MaxSilence / 2, linger.MaxTime},
		"silent":    {1, 2 * linger.MaxSilence, linger.MaxSilence},
	} {
		for _, target := range []string{"/closed", "/dead"} {
			t.Run(name+target, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					start, sent := time.Now(), 0
					conn := newEarlyRig(t).send("POST " + target + " HTTP/1.1\r\nHost: a\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n")
					closed := make(chan time.Duration, 1)
					go func() { _, _ = io.Copy(io.Discard, conn); closed <- time.Since(start) }()
					chunk := fmt.Appendf(nil, "%x\r\n%s\r\n", c.chunk, make([]byte, c.chunk))
					for ; sent < 2*linger.MaxBytes && time.Since(start) < 2*linger.MaxTime; sent += c.chunk {
						if _, err := conn.Write(chunk); err != nil {
							break
						}
						time.Sleep(c.pause)
					}
					conn.Close()
					if took := <-closed; took < c.time || took > c.time+time.Second || sent > linger.MaxBytes+c.chunk {
						t.Errorf("it was closed after %v and %d bytes", took, sent)
					}
				})
			})
		}
	}
}
