package quota

// Withdraw is [Lease.End] for a call that was never made. It gives back every charge.
func (l Lease) Withdraw() {
	r := l.reservation
	if r == nil || !r.lease.generation.CompareAndSwap(l.generation, l.generation+1) {
		return
	}
	r.lease.mu.Lock()
	if r.lease.holding {
		r.lease.holding = false
		r.lease.timer.Stop()
	}
	r.refundCharges()
	r.lease.mu.Unlock()
	r.Release()
}
