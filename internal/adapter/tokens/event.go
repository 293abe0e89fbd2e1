package tokens

import (
	"bytes"
	"encoding/json"
)

// event is what one event of a stream says, or a whole answer.
type event struct {
	usage     usage
	textBytes int
	// last says that no event follows.
	last bool
}

// usage has running totals. The cached tokens are those that are not part of input.
type usage struct{ input, cacheRead, cacheWritten, output, total int }

func (u *usage) update(later usage) {
	*u = usage{
		max(u.input, later.input), max(u.cacheRead, later.cacheRead), max(u.cacheWritten, later.cacheWritten),
		max(u.output, later.output), max(u.total, later.total),
	}
}

// usageJSON has OpenAI's names, in its chat and its Responses API, and Anthropic's.
type usageJSON struct {
	Prompt       float64 `json:"prompt_tokens"`
	Completion   float64 `json:"completion_tokens"`
	Input        float64 `json:"input_tokens"`
	Output       float64 `json:"output_tokens"`
	CacheRead    float64 `json:"cache_read_input_tokens"`
	CacheWritten float64 `json:"cache_creation_input_tokens"`
	Total        float64 `json:"total_tokens"`
}

func (u usageJSON) usage() usage {
	counted := usage{input: count(max(u.Prompt, u.Input)), output: count(max(u.Completion, u.Output)), total: count(u.Total)}
	// Gateways that give both sets of names count the cache in prompt_tokens.
	if u.Prompt == 0 {
		counted.cacheRead, counted.cacheWritten = count(u.CacheRead), count(u.CacheWritten)
	}
	return counted
}

// count leaves room to add three counts in 32 bits.
func count(n float64) int { return min(bounded(n), 1<<29) }

// eventJSON has the places where counts and generated text stand. It goes no deeper, since
// further in a model may write a field named usage itself.
type eventJSON struct {
	Type    string
	Usage   usageJSON
	Choices []struct {
		Text           textSize
		Delta, Message messageJSON
	}
	Message  messageJSON
	Response responseJSON
	Delta    deltaJSON
	Content  textSize
	// llama.cpp ends a stream with these, even if no usage was asked for.
	Timings struct {
		Prompt    float64 `json:"prompt_n"`
		Cached    float64 `json:"cache_n"`
		Predicted float64 `json:"predicted_n"`
	}
	// These are Ollama's.
	Done      bool
	Evaluated float64 `json:"prompt_eval_count"`
	Generated float64 `json:"eval_count"`
}

type messageJSON struct {
	Usage                                       usageJSON
	Content, Reasoning, Text, Thinking, Refusal textSize
	ReasoningContent                            textSize `json:"reasoning_content"`
	ToolCalls                                   textSize `json:"tool_calls"`
	PartialJSON                                 textSize `json:"partial_json"`
}

func (m *messageJSON) textBytes() textSize {
	return m.Content + m.Reasoning + m.Text + m.Thinking + m.Refusal + m.ReasoningContent + m.ToolCalls + m.PartialJSON
}

// deltaJSON is an object to Anthropic, and a string in the Responses API. responseJSON is an
// object there, and a string to Ollama.
type (
	deltaJSON    struct{ messageJSON }
	responseJSON struct {
		Usage usageJSON
		text  textSize
	}
)

func (d *deltaJSON) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return d.Text.UnmarshalJSON(data)
	}
	_ = json.Unmarshal(data, &d.messageJSON) // as in readEvent
	return nil
}

func (r *responseJSON) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return r.text.UnmarshalJSON(data)
	}
	var inner struct{ Usage usageJSON }
	_ = json.Unmarshal(data, &inner) // as in readEvent
	r.Usage = inner.Usage
	return nil
}

// textSize is the length of what stands between a string's quotes or a list's brackets.
type textSize int

func (s *textSize) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == '[' {
		*s = textSize(len(data) - 2)
	}
	return nil
}

func readEvent(data []byte) event {
	var j eventJSON
	_ = json.Unmarshal(data, &j) // a field of another type is skipped, and the others are still read
	e := event{last: j.Done || j.Type == "message_stop" || j.Type == "response.completed" || j.Type == "response.incomplete"}
	for _, u := range [...]usageJSON{
		j.Usage, j.Message.Usage, j.Response.Usage, {Input: j.Evaluated, Output: j.Generated},
	} {
		e.usage.update(u.usage())
	}
	if e.usage == (usage{}) {
		e.usage = usageJSON{Input: j.Timings.Prompt + max(j.Timings.Cached, 0), Output: j.Timings.Predicted}.usage()
	}
	text := j.Content + j.Response.text + j.Message.textBytes() + j.Delta.textBytes()
	for i := range j.Choices {
		text += j.Choices[i].Text + j.Choices[i].Delta.textBytes() + j.Choices[i].Message.textBytes()
	}
	e.textBytes = int(text)
	return e
}

// readTail finds the last usage in the end of a long answer. Inside a string its quotes would be escaped.
func readTail(tail []byte) event {
	name := []byte(`"usage"`)
	var u usageJSON
	if at := bytes.LastIndex(tail, name); at >= 0 {
		_ = json.NewDecoder(bytes.NewReader(bytes.TrimLeft(tail[at+len(name):], ": \t\r\n"))).Decode(&u) // as in readEvent
	}
	return event{usage: u.usage()}
}
