package tokens

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
)

const (
	// maxHeld is how much of one event, or of an answer that is not a stream, is kept for reading.
	// Of a longer one only the last keptTail is, which is where its usage stands.
	maxHeld  = 1 << 20
	keptTail = 64 << 10
)

// Meter follows one answer as it passes. It is not safe for concurrent use.
type Meter struct {
	request estimate
	// unreadBytes is the text taken to be in the part of the request that was not read.
	unreadBytes int

	status int
	// streams says that the answer is a series of lines. Otherwise length is its own, or 0 if unknown.
	streams      bool
	length, seen int64
	held         []byte
	// cut says that held has lost its start.
	cut bool
	// ended says that the whole answer has been read.
	ended bool

	usage usage
	// events and textBytes count the text so far, and textIsReported says that none has followed a count of it.
	events, textBytes int
	textIsReported    bool
}

// Answer notes the start of the answer.
func (m *Meter) Answer(status int, header http.Header) {
	contentType := strings.ToLower(header.Get("Content-Type"))
	m.status, m.streams = status, strings.Contains(contentType, "event-stream") || strings.Contains(contentType, "ndjson")
	m.length, _ = strconv.ParseInt(header.Get("Content-Length"), 10, 64)
}

// Pass reads a part of the answer's body. It reports whether that part ends the answer: a client may
// call again as soon as it has it, so the call should be settled before it is sent.
func (m *Meter) Pass(part []byte) (ended bool) {
	if m.ended {
		return false
	}
	m.seen += int64(len(part))
	for m.streams {
		end := bytes.IndexAny(part, "\r\n")
		if end < 0 {
			break
		}
		m.hold(part[:end])
		m.readHeld()
		part = part[end+1:]
	}
	if m.hold(part); m.length > 0 && m.seen >= m.length {
		m.End(true)
	}
	return m.ended
}

// End notes that no more will pass. complete says that the answer was not broken off.
func (m *Meter) End(complete bool) {
	m.readHeld()
	m.ended = m.ended || complete
}

func (m *Meter) hold(part []byte) {
	if len(m.held)+len(part) > maxHeld {
		m.cut, part = true, part[max(len(part)-keptTail, 0):]
		m.held = append(m.held[:0], m.held[max(len(m.held)-keptTail, 0):]...)
	}
	m.held = append(m.held, part...)
}

func (m *Meter) readHeld() {
	text, cut := m.held, m.cut
	m.held, m.cut = m.held[:0], false
	data, isEvent := bytes.CutPrefix(text, []byte("data:"))
	var e event
	switch data = bytes.TrimSpace(data); {
	case cut:
		e = readTail(data)
	case string(data) == "[DONE]":
		m.ended = true
	case bytes.HasPrefix(data, []byte("{")):
		e = readEvent(data)
	case isEvent:
		e.textBytes = len(data)
	}
	if e.textBytes > 0 {
		m.events, m.textBytes, m.textIsReported = m.events+1, m.textBytes+e.textBytes, false
	}
	m.usage.update(e.usage)
	m.textIsReported, m.ended = m.textIsReported || e.usage.output > 0 || e.usage.total > 0, m.ended || e.last
}

// Tokens is the call's cost by what has passed so far. What the answer has not reported is
// estimated: the prompt from the request, and the rest from the text that was sent.
func (m *Meter) Tokens() int {
	prompt := m.usage.input + m.usage.cacheRead + m.usage.cacheWritten
	switch reported := m.usage != (usage{}); {
	case !reported && m.status >= http.StatusBadRequest:
		return 0
	case !reported && !m.ended && !m.streams && !m.request.streams:
		return m.request.likely() // the client left, and nothing shows how far the model got
	case prompt == 0 && m.usage.total == 0:
		prompt = m.request.prompt() + m.unreadBytes/bytesPerToken
	}
	answer := m.usage.output
	if !m.textIsReported {
		answer = max(answer, m.events, m.textBytes/bytesPerToken)
	}
	return max(total(prompt, answer, 1), m.usage.total)
}
