package tokens_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/tokens"
)

func begin(t *testing.T, body string) (m *tokens.Meter, call adaptive.Request) {
	m, own := tokens.Begin(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), &call)
	if sent, err := io.ReadAll(own.Body); err != nil || string(sent) != body {
		t.Fatalf("the body that is sent on has %d of %d bytes: %v", len(sent), len(body), err)
	}
	return m, call
}

func TestEstimates(t *testing.T) {
	text := strings.Repeat("word", 100)
	for body, want := range map[string][2]int{
		`{"prompt":"` + text + `","max_tokens":50}`:                                      {150, 490},
		`{"max_completion_tokens":50,"n":3,"messages":[{"content":"` + text + `"}]}`:     {250, 590},
		`{"prompt":"` + text + `"}`:                                                      {100, 4536},
		`{"prompt":"` + text + `","max_tokens":1,"n_predict":50}`:                        {150, 490},
		`{"prompt":[1,2,3],"max_tokens":-1,"tools":[{"max_tokens":9}]}`:                  {3, 4140},
		`{"max_tokens":1e30,"n":1e30}`:                                                   {adaptive.MaxCost, adaptive.MaxCost},
		`{"max_tokens":4,"image_url":{"url":"data:` + strings.Repeat("A", 3<<20) + `"}}`: {1028, 4140 + 8192},
		`{"prompt":"a b c d ","max_tokens":1}`:                                           {3, 57},
		"not JSON":                                                                       {1, 4128},
	} {
		if _, call := begin(t, body); [2]int{call.Tokens, call.MaxTokens} != want {
			t.Errorf("%.70s is estimated at %d and %d, want %v", body, call.Tokens, call.MaxTokens, want)
		}
	}
}

func events(data ...string) string {
	return "data: " + strings.Join(data, "\r\n\r\n: ping\ndata:") + "\n\n"
}

func TestAnswersHoweverTheyAreCut(t *testing.T) {
	const (
		plain, stream = "application/json", "text/event-stream; charset=utf-8"
		chunk         = `{"choices":[{"delta":{"content":"a"}}],"usage":null}`
		start         = `{"type":"message_start","message":{"content":[],"usage":{"input_tokens":30,"cache_read_input_tokens":500,"output_tokens":1}}}`
		delta         = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"twelve bytes"}}`
	)
	for name, c := range map[string]struct {
		contentType, body string
		status, want      int
		brokenOff         bool
	}{
		"OpenAI":              {plain, `{"choices":[{"message":{"content":"\"usage\":{\"total_tokens\":1}"}}],` + "\n" + `"usage":{"prompt_tokens":7,"completion_tokens":5,"total_tokens":12}}`, 200, 12, false},
		"OpenAI, streamed":    {stream, events(chunk, `{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":5}}`, "[DONE]"), 200, 12, false},
		"Responses":           {stream, events(`{"type":"response.output_text.delta","delta":"hi"}`, `{"type":"response.completed","response":{"usage":{"input_tokens":7,"output_tokens":5}}}`), 200, 12, false},
		"Anthropic":           {plain, `{"content":[{"input":{"usage":{"input_tokens":9999}}}],"usage":{"input_tokens":7,"cache_creation_input_tokens":3,"output_tokens":2}}`, 200, 12, false},
		"Anthropic, streamed": {stream, "event: message_start\n" + events(start, delta, `{"type":"message_delta","usage":{"output_tokens":2}}`, `{"type":"message_stop"}`), 200, 532, false},
		"Anthropic, left":     {stream, events(start, delta, delta), 200, 536, true},
		"llama.cpp":           {stream, events(chunk, `{"timings":{"prompt_n":4,"cache_n":3,"predicted_n":5}}`, "[DONE]"), 200, 12, false},
		"Ollama":              {"application/x-ndjson", `{"response":"a"}` + "\n" + `{"done":true,"prompt_eval_count":7,"eval_count":5}`, 200, 12, false},
		"embeddings":          {plain, `{"data":[` + strings.Repeat("0.1,", 1<<19) + `0],"usage": {"prompt_tokens":12}}`, 200, 12, false},
		"no usage":            {stream, events(chunk, chunk, chunk, "[DONE]"), 200, 10 + 3, false},
		"left in a stream":    {stream, events(chunk, chunk) + `data: {"cho`, 200, 10 + 2, true},
		"left before it":      {plain, "", 200, 10 + 100, true},
		"an error":            {plain, `{"error":{"message":"no such model"}}`, 404, 0, false},
		"absurd":              {plain, `{"usage":{"prompt_tokens":-5,"completion_tokens":"many"}}`, 200, 10, false},
	} {
		for _, size := range []int{1 + len(c.body)/1000, 7 + len(c.body)/100, 1 << 30} {
			m, _ := begin(t, `{"max_tokens":100,"prompt":"`+strings.Repeat("word", 10)+`"}`)
			header, ended := http.Header{"Content-Type": {c.contentType}}, false
			if c.contentType == plain && !c.brokenOff {
				header.Set("Content-Length", strconv.Itoa(len(c.body)))
			}
			m.Answer(c.status, header)
			for part := range slices.Chunk([]byte(c.body), size) {
				ended = m.Pass(part) || ended
			}
			if m.End(!c.brokenOff); m.Tokens() != c.want || ended != (!c.brokenOff && name != "Ollama") {
				t.Errorf("%s in parts of %d: %d tokens, want %d; its end was seen: %t", name, size, m.Tokens(), c.want, ended)
			}
		}
	}
}

func FuzzMeter(f *testing.F) {
	f.Add(`{"max_tokens":5,"a":[1,{"b":"c"}]}`, events(`{"delta":"a","response":{"usage":{"total_tokens":3}}}`), true)
	f.Fuzz(func(t *testing.T, request, answer string, streams bool) {
		m, call := begin(t, request)
		if streams {
			m.Answer(http.StatusOK, http.Header{"Content-Type": {"text/event-stream"}})
		}
		m.Pass([]byte(answer))
		if m.End(streams); min(m.Tokens(), call.Tokens) < 0 || max(m.Tokens(), call.MaxTokens) > adaptive.MaxCost || call.MaxTokens < call.Tokens {
			t.Errorf("%d tokens after an estimate of %d to %d", m.Tokens(), call.Tokens, call.MaxTokens)
		}
	})
}
