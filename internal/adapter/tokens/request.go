// Package tokens counts what a call to a language model costs: an estimate from its request, and
// then the usage that its answer reports, in the formats of OpenAI, Anthropic, llama.cpp and Ollama.
package tokens

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	// maxRead is how much of a request is held for its estimate. The rest is taken to be like it.
	maxRead = 1 << 20
	// bytesPerToken is usual for English. At worst each byte is a token, after SentencePiece
	// has written each space as a mark of spaceBytes.
	bytesPerToken, spaceBytes = 4, 3
	// A chat template adds up to this much to a prompt, and to each of its strings.
	templateBytes, templateBytesPerString = 32, 8
	// mediaBytes is the text that an image or a sound stands for, whatever its size.
	mediaBytes = 4096
	// unboundedAnswer is held for an answer whose request sets no bound.
	unboundedAnswer = 4096
)

// estimate is what a request says of its cost.
type estimate struct {
	textBytes, spaces, strings int
	// bound is the most tokens in each of the answer's choices, or 0 if none is set.
	bound, choices int
	streams        bool
}

func (e *estimate) prompt() int { return (e.textBytes + bytesPerToken - 1) / bytesPerToken }

func (e *estimate) likely() int { return total(e.prompt(), e.bound, e.choices) }

func (e *estimate) most() int {
	answer := e.bound
	if answer == 0 {
		answer = unboundedAnswer
	}
	return total(e.textBytes+e.spaces*(spaceBytes-1)+templateBytes+e.strings*templateBytesPerString, answer, e.choices)
}

func total(prompt, answer, choices int) int {
	return bounded(float64(prompt) + float64(answer)*float64(max(choices, 1)))
}

func bounded(n float64) int { return int(min(max(n, 0), adaptive.MaxCost)) }

// Begin estimates the tokens of r, and puts them in call. It returns the Meter for the answer, and a
// copy of r to send on. That has the whole body still to read, and asks for no compression, which
// would hide the usage.
func Begin(r *http.Request, call *adaptive.Request) (*Meter, *http.Request) {
	m, own := new(Meter), r.Clone(r.Context())
	own.Trailer = r.Trailer // it is filled in when the body ends
	if own.Header != nil {
		own.Header.Set("Accept-Encoding", "identity")
	}
	if r.Body == nil || r.Body == http.NoBody {
		return m, own
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, maxRead))
	own.Body = &replayed{start, err, r.Body}
	m.request.read(start)
	if len(start) == maxRead && r.ContentLength > maxRead {
		m.unreadBytes = bounded(float64(m.request.textBytes) * float64(r.ContentLength-maxRead) / maxRead)
	}
	if call.Tokens == 0 {
		call.Tokens, call.MaxTokens = max(m.request.likely(), 1), total(m.request.most(), m.unreadBytes, 1)
	}
	return m, own
}

// read goes through a JSON object for as long as it is well formed. Anything else has no text.
func (e *estimate) read(body []byte) {
	if !bytes.HasPrefix(bytes.TrimLeft(body, " \t\r\n\ufeff"), []byte("{")) {
		return
	}
	body = body[bytes.IndexByte(body, '{'):]
	tokens := json.NewDecoder(bytes.NewReader(body))
	// inObject says of each open bracket whether it is an object's.
	var inObject []bool
	var name string
	for isName := false; ; {
		token, err := tokens.Token()
		if err != nil {
			e.addText(name, string(bytes.TrimLeft(body[tokens.InputOffset():], ": \""))) // a string that was cut short
			return
		}
		switch value := token.(type) {
		case json.Delim:
			if value == '{' || value == '[' {
				inObject = append(inObject, value == '{')
			} else if inObject = inObject[:len(inObject)-1]; len(inObject) == 0 {
				return
			}
		case string:
			if isName {
				name, isName = value, false
				continue
			}
			e.addText(name, value)
		case float64:
			e.addNumber(name, bounded(value), inObject)
		case bool:
			e.streams = e.streams || value && name == "stream" && len(inObject) == 1
		}
		isName = inObject[len(inObject)-1]
	}
}

func (e *estimate) addText(name, text string) {
	size := len(text)
	if name == "data" || name == "images" || name == "file_data" || strings.HasSuffix(name, "url") {
		size = min(size, mediaBytes)
	}
	e.textBytes, e.spaces, e.strings = e.textBytes+size, e.spaces+strings.Count(text[:size], " "), e.strings+1
}

func (e *estimate) addNumber(name string, n int, inObject []bool) {
	switch atTop := len(inObject) == 1; {
	case !inObject[len(inObject)-1]:
		e.textBytes += bytesPerToken // a prompt may be a list of token ids
	case name == "num_predict", atTop && (name == "max_tokens" || name == "max_completion_tokens" || name == "max_output_tokens" || name == "n_predict"):
		e.bound = max(e.bound, n)
	case atTop && (name == "n" || name == "best_of"):
		e.choices = max(e.choices, n)
	}
}

// replayed is a body whose start has been read, perhaps up to an error.
type replayed struct {
	start []byte
	err   error
	io.ReadCloser
}

func (b *replayed) Read(p []byte) (int, error) {
	if len(b.start) > 0 {
		n := copy(p, b.start)
		if b.start = b.start[n:]; len(b.start) == 0 {
			b.start = nil // the answer may take minutes
		}
		return n, nil
	} else if b.err != nil {
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}

// Original returns the body that [Begin] was given, or body itself if it did not come from there.
func Original(body io.ReadCloser) io.ReadCloser {
	if b, ok := body.(*replayed); ok {
		return b.ReadCloser
	}
	return body
}
