package adaptiveadmin

import "time"

// setup is what the program around a Limiter tells of itself.
type setup struct {
	Addresses []address
	Example   string

	upstream       string
	connectFailure func() *ConnectFailure
}

type address struct{ Address, Purpose string }

// WithAddress lists an address at which the program listens, until the first call comes.
func WithAddress(hostPort, purpose string) Option {
	return func(o *options) { o.Addresses = append(o.Addresses, address{hostPort, purpose}) }
}

// WithExample shows a shell command that makes a call, until the first call comes.
func WithExample(command string) Option { return func(o *options) { o.Example = command } }

// ConnectFailure is a failed attempt to connect to an upstream.
type ConnectFailure struct {
	At  time.Time
	Err error
}

// WithUpstream names the service to which the program passes its calls, so that the
// dashboard can say when it is down. lastFailure returns nil if the upstream has been
// reached since. It is called for each refresh, and must not block.
func WithUpstream(name string, lastFailure func() *ConnectFailure) Option {
	return func(o *options) { o.upstream, o.connectFailure = name, lastFailure }
}
