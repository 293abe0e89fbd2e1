package model

import (
	"io"
	"net/http"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// LastEvent is the data of the event that ends a whole stream, as in OpenAI's API.
const LastEvent = "[DONE]"

// answer is the reply to one call: a plain status, or server-sent events.
type answer struct {
	w      http.ResponseWriter
	stream scenario.Stream
	// begun is set once the headers of a stream have gone, and the status with them.
	begun bool
}

func (a *answer) streams() bool { return a.stream.EventEvery > 0 }

// arrive sends the headers of a stream that does not hold them back.
func (a *answer) arrive() {
	if a.streams() && !a.stream.LateHeaders {
		a.send("")
	}
}

// perform sends each event of so much work but the last. reach must return once
// the part of the work that it is given is done.
func (a *answer) perform(work time.Duration, reach func(done time.Duration)) {
	for done := a.stream.FirstEvent(work); done < work; done += a.stream.EventEvery {
		reach(done)
		a.send("data: token\n\n")
	}
	reach(work)
}

// end gives the status. A stream that has begun can fail only by lacking its last event.
func (a *answer) end(status int) {
	switch {
	case status == http.StatusOK && a.streams():
		a.send("data: " + LastEvent + "\n\n")
	case status != http.StatusOK && !a.begun:
		a.w.WriteHeader(status)
	}
}

// send ignores a client that has gone, since work that has begun runs to its end.
func (a *answer) send(text string) {
	if !a.begun {
		a.begun = true
		a.w.Header().Set("Content-Type", "text/event-stream")
		a.w.WriteHeader(http.StatusOK)
	}
	if text != "" {
		_, _ = io.WriteString(a.w, text)
	}
	_ = http.NewResponseController(a.w).Flush()
}
