// Package linger lets a client read an answer that was given before its request's
// body was read, as nginx's lingering close does.
//
// Closing a connection with unread bytes resets it, and a client that sends all of
// its body before it reads, such as Python's urllib, then sees only the reset.
package linger

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/internal/adapter/reply"
)

// The bounds on what is spent on one body. Past any of them the connection is closed.
const (
	MaxBytes   = 64 << 20
	MaxTime    = 30 * time.Second
	MaxSilence = 2 * time.Second
)

// serverDiscards is the size under which net/http itself discards a body, on a connection that it will keep.
const serverDiscards = 256 << 10

// needed is false for HTTP/2, which can end one request's body and keep the connection.
func needed(r *http.Request) bool {
	if r.ProtoMajor != 1 || r.ContentLength == 0 || r.ContentLength > MaxBytes {
		return false
	}
	return r.ContentLength < 0 || r.ContentLength >= serverDiscards || r.Close || r.Header["Expect"] != nil
}

// SetLength declares the length of an answer that [Discard] will follow. Without
// it the answer is chunked, and ends only when Discard does.
func SetLength(w http.ResponseWriter, r *http.Request, length int) {
	if needed(r) {
		w.Header().Set("Content-Length", strconv.Itoa(length))
	}
}

// Error is [http.Error] with [SetLength], whose header that would delete.
func Error(w http.ResponseWriter, r *http.Request, text string, status int) {
	text += "\n"
	w.Header().Set("Content-Type", reply.PlainText)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	SetLength(w, r, len(text))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text) // fails only when the client has gone
}

// Discard sends the answer that has been written to w, and then throws away the rest
// of r's body. The answer goes first, so a client that is listening stops sending,
// and one that waits for 100 Continue never starts.
func Discard(w http.ResponseWriter, r *http.Request) {
	if !needed(r) {
		return
	}
	control, end := http.NewResponseController(w), time.Now().Add(MaxTime)
	// The flush may read some of the body. Where no deadline can be set, nothing would bound the time.
	if control.SetReadDeadline(end) != nil || control.Flush() != nil {
		return
	}
	_, _ = io.CopyN(io.Discard, timedBody{r.Body, control, end}, MaxBytes+1) // the client has its answer either way
}

// timedBody fails at end, or after MaxSilence with no byte.
type timedBody struct {
	body    io.Reader
	control *http.ResponseController
	end     time.Time
}

func (b timedBody) Read(p []byte) (int, error) {
	if err := b.control.SetReadDeadline(time.Now().Add(min(MaxSilence, time.Until(b.end)))); err != nil {
		return 0, err
	}
	return b.body.Read(p)
}
