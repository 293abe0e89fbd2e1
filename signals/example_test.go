package signals_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/adaptived/adaptived/signals"
)

func Example() {
	source := signals.Self()
	time.Sleep(20 * time.Millisecond) // CPU is measured between two samples

	r := source.Read()
	fmt.Println(r.CPU.Known, r.Memory.Known, r.Goroutines.Value >= 1, r.Err)
	// Output: true true true <nil>
}

func ExampleNamed() {
	source, err := signals.Named("not-started-yet")
	if err != nil {
		fmt.Println(err)
		return
	}
	r := source.Read()
	fmt.Println(r.CPU.Known, errors.Is(r.Err, signals.ErrNotRunning))
	// Output: false true
}

func ExampleValue() {
	var values []signals.Value
	if err := json.Unmarshal([]byte("[0.5, 0, null]"), &values); err != nil {
		fmt.Println(err)
		return
	}
	text, _ := json.Marshal(values)
	fmt.Println(values, string(text))
	// Output: [{0.5 true} {0 true} {0 false}] [0.5,0,null]
}
