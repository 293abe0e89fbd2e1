package scenario

import (
	"sort"
	"time"
)

// ModelServer describes a Batching backend by its tokens.
type ModelServer struct {
	MaxBatch int
	// TokenTime is for a token of an answer that is alone in the batch.
	TokenTime, PromptTokenTime time.Duration
	// Slowdown is the Backend's BatchSlowdown.
	Slowdown float64
}

// UsualModelServer reads 10,000 tokens a second, and writes 40 for one answer or 1,300 for a full batch.
func UsualModelServer() ModelServer {
	return ModelServer{MaxBatch: 64, TokenTime: 25 * ms, PromptTokenTime: 100 * time.Microsecond, Slowdown: 0.015}
}

// Chat is one request to a model server.
type Chat struct {
	At                         time.Duration
	PromptTokens, AnswerTokens int
}

// cost is the seconds of the server's time that a chat takes in a full batch.
func (m ModelServer) cost(c Chat) float64 {
	token := m.TokenTime.Seconds() * (1 + m.Slowdown*float64(m.MaxBatch-1)) / float64(m.MaxBatch)
	return float64(c.PromptTokens)*m.PromptTokenTime.Seconds() + float64(c.AnswerTokens)*token
}

// Load is what chats, in order of time, ask of the server as a multiple of its capacity.
func (m ModelServer) Load(chats []Chat) float64 {
	var total float64
	for _, c := range chats {
		total += m.cost(c)
	}
	return total / chats[len(chats)-1].At.Seconds()
}

// SpeedForPeak returns the speed of replay at which the busiest minute has that load.
func (m ModelServer) SpeedForPeak(chats []Chat, load float64) float64 {
	// A minute of the replay is so many milliseconds of the chats.
	window := sort.Search(int(chats[len(chats)-1].At/ms), func(window int) bool {
		first, sum := 0, 0.0
		for _, c := range chats {
			for sum += m.cost(c); c.At-chats[first].At > time.Duration(window)*ms; first++ {
				sum -= m.cost(chats[first])
			}
			if sum > load*time.Minute.Seconds() {
				return true
			}
		}
		return false
	})
	return float64(max(1, window-1)) / float64(time.Minute/ms)
}

// Serve returns the scenario and the calls of chats that are replayed so many times as
// fast. An answer is good if its first token is at most half a second late.
func (m ModelServer) Serve(chats []Chat, speed float64) (Scenario, []Call) {
	calls := make([]Call, len(chats))
	for i, c := range chats {
		calls[i] = Call{
			At: scale(c.At, 1/speed), Prompt: time.Duration(c.PromptTokens) * m.PromptTokenTime,
			Work: time.Duration(max(1, c.AnswerTokens)) * m.TokenTime,
		}
	}
	return Scenario{
		Name: "model-server", Allowance: 500 * ms, Phases: []Phase{{Duration: calls[len(calls)-1].At + 1}},
		Backends: []Backend{{Service: Batching, Slots: []int{m.MaxBatch}, BatchSlowdown: m.Slowdown}},
		Routes:   []Route{{Path: "/v1/chat/completions", Loads: []Load{{}}, Stream: Stream{EventEvery: m.TokenTime}}},
	}, calls
}
