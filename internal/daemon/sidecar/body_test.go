package sidecar

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func formPost(body string) string {
	return fmt.Sprintf("POST /allow HTTP/1.1\r\nHost: test\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", formType, len(body), body)
}

func TestOnlySoManyLargeBodiesAreHeld(t *testing.T) {
	s := newSidecar(t, 10)
	s.largeBodies = make(chan struct{}, 1)
	r, escaped := start(t, s, listen(t)), strings.Repeat("%FF", adaptive.MaxLabelBytes)
	body := "key=a"
	for i := range 20 {
		body += fmt.Sprintf("&label.%d=%s", i, escaped)
	}
	large, slow := formPost(body), r.dial()
	_, _ = io.WriteString(slow, large[:len(large)-1])
	for len(s.largeBodies) == 0 {
		time.Sleep(time.Millisecond)
	}
	if got := r.dial().roundTrip(large).want(t, http.StatusTooManyRequests, `"reason":"overload"`); got.header.Get("Retry-After") != "1" {
		t.Errorf("the headers are %v", got.header)
	}
	r.dial().roundTrip(formPost("key=a")).want(t, http.StatusOK, "allow")
	slow.roundTrip("F").want(t, http.StatusOK, "allow")
	if _, err := slow.answers.ReadByte(); err == nil {
		t.Error("the connection was kept, and with it the body's buffers")
	}
	r.dial().roundTrip(large).want(t, http.StatusOK, "allow")
}

func TestAFloodOfParametersIsNotParsed(t *testing.T) {
	r := start(t, newSidecar(t, 10), listen(t))
	r.dial().roundTrip(formPost(strings.Repeat("a&", 10_000))).want(t, http.StatusBadRequest, "there are 10001 parameters")
}
