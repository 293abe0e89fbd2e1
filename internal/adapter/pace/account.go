package pace

import "time"

const (
	// maxAccountFlows keeps one account from using up the Pacer's flows.
	maxAccountFlows = 256
	// Once flowsForAll flows share a limit, new ones are taken to share it too. Otherwise
	// paths with names for ids would each have to be refused first.
	flowsForAll = 8
	// A flow is acquitted when its calls should have drawn firstSuspicion refusals and drew
	// none. Each that it does draw adds addedSuspicion, up to mostSuspicion. Under 1 in 100
	// flows that share a limit are then acquitted by chance.
	firstSuspicion, addedSuspicion, mostSuspicion = 5, 3, 12
	// callsMemory is the part of a flow's count of calls that is kept at each refusal.
	callsMemory = 0.9
)

// account is the calls to a server with one credential. A server does not say which of
// them a limit covers. So a flow joins the shared throttle when it is first refused,
// and leaves if the refusals then pass it by. If it is refused after that, it has a
// limit of its own.
type account struct {
	flows  map[uint64]*flow
	shared *throttle
	// sharing counts the flows under shared.
	sharing int
}

// flow is an account's calls with one key to one endpoint.
type flow struct {
	account *account
	// throttle is nil for a flow that was acquitted, and has not been refused since.
	throttle *throttle
	// calls counts its recent ones.
	calls     float64
	suspicion float64
}

func (a *account) find(id uint64) *flow {
	if a == nil {
		return nil
	}
	return a.flows[id]
}

func (a *account) coversAll() bool { return a != nil && a.sharing >= flowsForAll }

func (a *account) isFull() bool { return a != nil && len(a.flows) >= maxAccountFlows }

// overflow returns a flow for a call whose own cannot be remembered.
func (a *account) overflow() *flow {
	if a == nil {
		return nil
	}
	return &flow{account: a, throttle: a.shared}
}

func (a *account) add(id uint64) *flow {
	if a.flows == nil {
		a.flows = map[uint64]*flow{}
	}
	f := &flow{account: a, throttle: a.shared, suspicion: firstSuspicion}
	a.flows[id] = f
	a.sharing++
	return f
}

// blame notes that f drew a refusal. If the flows of its throttle do share a limit, it
// could have fallen on any of their calls: this is a sequential test of that.
func (f *flow) blame() {
	a, calls := f.account, 0.0
	if f.throttle != a.shared {
		return
	}
	for _, other := range a.flows {
		if other.throttle == a.shared {
			calls += other.calls
		}
	}
	f.suspicion = min(f.suspicion+addedSuspicion, mostSuspicion)
	for _, other := range a.flows {
		if other.throttle != a.shared || other.calls == 0 {
			continue
		}
		other.suspicion -= other.calls / calls
		if other.calls *= callsMemory; other.suspicion <= 0 {
			other.throttle = nil
			a.sharing--
		}
	}
}

// sweep forgets the flows whose throttles have expired, and returns their number.
func (a *account) sweep(now time.Duration) (forgotten int) {
	if a.shared != nil && a.shared.expired(now) {
		a.shared, a.sharing = nil, 0
	}
	for id, f := range a.flows {
		if f.throttle == nil && a.shared == nil || f.throttle != nil && f.throttle.expired(now) {
			delete(a.flows, id)
			forgotten++
		}
	}
	return forgotten
}
