package redistest

import "go.uber.org/goleak"

// Lingering has goleak ignore the goroutines that outlive a closed rueidis client: a refresh that is
// under way, or still to come after a random sleep.
func Lingering() []goleak.Option {
	return []goleak.Option{
		goleak.IgnoreAnyFunction("github.com/redis/rueidis.(*call).DelayDo.func1"),
		goleak.IgnoreAnyFunction("github.com/redis/rueidis.(*clusterClient)._refresh.func2"),
	}
}
