package paired

import (
	"log"
	"net"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

// Must ends the process if err is not nil.
func Must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// Listen runs a server on loopback for as long as the process lasts.
func Listen(serve func(net.Listener) error) (address string) {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { log.Fatal(serve(listener)) }()
	return listener.Addr().String()
}

// Limiter returns a limiter that lasts as long as the process.
func Limiter(options ...adaptive.Option) *adaptive.Limiter { return Must(adaptive.New(options...)) }

// NoService is a source with no signals, so that the benchmark's own CPU use sheds no call.
type NoService struct{}

// Read returns an empty reading.
func (NoService) Read() signals.Reading { return signals.Reading{} }
