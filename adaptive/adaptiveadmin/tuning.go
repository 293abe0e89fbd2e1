package adaptiveadmin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	maxTuningBytes = 4 << 10
	tuningExample  = `{"alpha":0.8,"beta":1.2,"mode":"adaptive","ttl":"5m"}`
)

// settings are those that can change while a Limiter runs.
type settings struct {
	Alpha  float64       `json:"alpha"`
	Beta   float64       `json:"beta"`
	Mode   adaptive.Mode `json:"mode"`
	MinQPS float64       `json:"min_qps"`
	MaxQPS float64       `json:"max_qps"`
}

func settingsOf(s *adaptive.Status) settings {
	return settings{s.Alpha, s.Beta, s.Mode, s.MinQPS, s.MaxQPS}
}

// inForce is the answer of /tuning.
type inForce struct {
	settings
	Tuning *adaptive.LiveTuning `json:"tuning,omitempty"`
}

func (h *Handler) serveTuning(w http.ResponseWriter, r *http.Request) {
	if err := h.tune(w, r); err != nil {
		toJSONNames := strings.NewReplacer("adaptive: ", "", "min-qps", "min_qps", "max-qps", "max_qps", "\n", "; ")
		newAPIError(http.StatusBadRequest, "%s", toJSONNames.Replace(err.Error())).write(w)
		return
	}
	status := h.history.view().status
	writeJSON(w, http.StatusOK, inForce{settingsOf(status), status.Tuning})
}

func (h *Handler) tune(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodPut && r.Method != http.MethodDelete {
		return nil
	}
	// A ttl in the query would otherwise be dropped, and the change would last.
	if r.URL.RawQuery != "" {
		return fmt.Errorf("the query is %.40q, and must be empty: PUT takes a body such as %s", r.URL.RawQuery, tuningExample)
	}
	if r.Method == http.MethodDelete {
		h.limiter.ResetTuning()
		return nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxTuningBytes))
	if err != nil {
		return fmt.Errorf("the body, of at most %d bytes, was not read: %w", maxTuningBytes, err)
	}
	var t tuningRequest
	if err := t.read(body); err != nil {
		return err
	}
	return h.limiter.Tune(t.Tuning, t.ttl)
}

type tuningRequest struct {
	adaptive.Tuning
	ttl time.Duration
}

// read goes field by field: json.Unmarshal would let a null or a repeated field pass.
func (t *tuningRequest) read(body []byte) error {
	err := json.Unmarshal(body, new(json.RawMessage))
	decoder := json.NewDecoder(bytes.NewReader(body))
	if first, _ := decoder.Token(); err == nil && first != json.Delim('{') {
		err = errors.New("it is another kind of value")
	}
	if err != nil {
		return fmt.Errorf("the body must be one JSON object, such as %s: %w", tuningExample, err)
	}
	var seen []string
	for decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		if slices.Contains(seen, name) {
			return fmt.Errorf("%s is given twice", name)
		}
		seen = append(seen, name)
		var value json.RawMessage
		_ = decoder.Decode(&value) // the body is valid
		if err := t.set(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (t *tuningRequest) set(name string, value json.RawMessage) error {
	wrong := func(want string) error { return fmt.Errorf("%s is %.40s, and must be %s", name, value, want) }
	var text string
	isText := json.Unmarshal(value, &text) == nil && text != ""
	switch number := map[string]**float64{"alpha": &t.Alpha, "beta": &t.Beta, "min_qps": &t.MinQPS, "max_qps": &t.MaxQPS}[name]; {
	case number != nil:
		if json.Unmarshal(value, number) != nil || *number == nil {
			return wrong("a finite number, without quotes")
		}
	case name == "mode":
		if t.Mode = new(adaptive.Mode); !isText || t.Mode.UnmarshalText([]byte(text)) != nil {
			return wrong(`"adaptive", "strict", "lenient" or "observe"`)
		}
	case name == "ttl":
		var err error
		if t.ttl, err = time.ParseDuration(text); err != nil || t.ttl <= 0 {
			return wrong(`a duration above 0, such as "5m"; leave it out for no end`)
		}
	default:
		return fmt.Errorf("field %.40q is unknown: use alpha, beta, mode, min_qps, max_qps or ttl", name)
	}
	return nil
}
