package main

import "testing"

func TestATurnCountsOnlyIfEveryAnswerWasTheOneWanted(t *testing.T) {
	for _, c := range []struct {
		name    string
		load    load
		figures string
		// rate is 0 for a turn that must fail.
		rate float64
	}{
		{"admitted", load{}, `"Answers":100`, 50},
		{"one refused", load{}, `"Answers":100,"Refused":1`, 0},
		{"one of another status", load{read: true}, `"Answers":100,"Wrong":1`, 0},
		{"one unanswered", load{}, `"Answers":100,"Broken":1`, 0},
		{"none", load{}, `"Answers":0`, 0},
		{"refused", load{refused: true}, `"Answers":100,"Refused":100`, 50},
		{"one admitted", load{refused: true}, `"Answers":100,"Refused":99`, 0},
		{"pairs", load{request: leaseRequest}, `"Answers":100,"Returned":40`, 20},
		{"no lease returned", load{request: leaseRequest}, `"Answers":100`, 0},
		{"garbled", load{}, `nan`, 0},
	} {
		got, err := c.load.judge([]byte("Running 1s test\nfigures {\"Micros\":2000000," + c.figures + "}\n"))
		if got.rate != c.rate || (err != nil) != (c.rate == 0) {
			t.Errorf("%s: got a rate of %v and the error %v", c.name, got.rate, err)
		}
	}
}
