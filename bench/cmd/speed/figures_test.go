package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestTableHasMediansAndRatios(t *testing.T) {
	var f figures
	for _, ours := range []int{900, 50, 40} {
		f.read(fmt.Sprintf(`goos: linux
BenchmarkAdmit/adaptived     100  %d ns/op  0 B/op  0 allocs/op
BenchmarkAdmit/adaptived-2   100  80 ns/op  0 B/op  0 allocs/op
BenchmarkAdmit/x/one         100  200 ns/op  8 B/op  3 allocs/op
BenchmarkAdmit/x/one-2       100  400 ns/op  8 B/op  3 allocs/op
BenchmarkAdmit/other         100  300 ns/op  8 B/op  1 allocs/op
BenchmarkAdmit/other-2       100  240 ns/op  8 B/op  1 allocs/op
BenchmarkRefusal/adaptived,_open_breaker    100  30 ns/op  0 B/op  0 allocs/op
BenchmarkRefusal/adaptived,_open_breaker-2  100  20 ns/op  0 B/op  0 allocs/op
PASS
`, ours))
	}
	want := `|---|---|--:|--:|--:|--:|--:|
| Admit | adaptived | 50.0 | 80.0 | 0 | **4.00×** | **3.00×** |
|  | x/one | 200.0 | 400.0 | 3 |  |  |
|  | other | 300.0 | 240.0 | 1 |  |  |
| Refusal | adaptived, open breaker | 30.0 | 20.0 | 0 | – | – |
`
	if got := f.markdown(); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant it to end with\n%s", got, want)
	}
}
