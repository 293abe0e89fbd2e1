package redisstore

import (
	"context"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// exchange sends one batch at a time to Redis and reads the answers. It reuses its buffers.
type exchange struct {
	store  *Store
	client rueidis.Client
	// In a Cluster each key has a run of its own, since keys lie in different slots.
	cluster bool

	positions map[key]int
	accounts  []account
	runs      []*run
	names     []byte
	// failedKey is a key that Redis did not answer for.
	failedKey string
}

// account is one that a batch uses.
type account struct {
	key
	// The account's key is the number-th of a run. final is where in the run's
	// entries the last to change the key has its finalFlag, or 0.
	run           *run
	number, final int
	// held is this node's places before the batch.
	held int

	// The rest is as the last entry that was not a peek left it. terms is nil if there was none.
	terms *terms
	usage keytable.Usage
	// exhausted says that the next call may well be refused.
	exhausted bool
}

// send sets the results in b's entries, of which there are some.
func (x *exchange) send(ctx context.Context, b *batch, sent time.Duration) error {
	runs := x.write(b)
	if failed, err := x.store.script.execute(ctx, x.client, runs, false); err != nil {
		// The client may still be reading the buffers.
		x.failedKey, x.runs, x.names = failed.keys[0], nil, nil
		return err
	}
	x.store.setClock(runs[0].reply.now, sent)
	for i := range b.calls {
		c := &b.calls[i]
		c.ok = true
		for j := c.from; j < c.to; j++ {
			e := &b.entries[j]
			if err := x.read(e); err != nil {
				return err
			}
			c.ok = c.ok && (e.Result.OK || e.Role != keytable.Enforced)
		}
	}
	return nil
}

func (x *exchange) write(b *batch) []*run {
	clear(x.positions)
	x.accounts, x.runs, x.names = x.accounts[:0], x.runs[:0], x.names[:0]
	for number := range b.calls {
		c := &b.calls[number]
		for i := c.from; i < c.to; i++ {
			e := &b.entries[i]
			home := x.positionOf(e.key)
			if e.account = home; e.ID != e.key.id {
				e.account = x.positionBeside(home, key{id: e.ID})
			}
			a := &x.accounts[home]
			number, extra := a.number, a.held
			if e.action >= refund && !a.places {
				extra = int(e.Receipt.At)
			} else if e.terms.Algorithm == ratelimit.TokenBucketAlgorithm && e.Limit.Lowered() != nil {
				ago := time.Since(*e.Limit.Lowered())
				extra = int(x.store.clockAt(x.store.elapsed() - ago).UnixMicro())
			}
			if e.terms.blocks() {
				number = 0
			} else if e.action != peek {
				a.final = len(a.run.entries) + finalFlag
			}
			last := i == c.to-1 || x.cluster && e.number == e.periods
			a.run.entries = appendEntry(a.run.entries, e, number, last, extra)
		}
	}
	for i := range x.accounts {
		if a := &x.accounts[i]; a.final > 0 {
			a.run.entries[a.final] = 1
		}
	}
	return x.runs
}

func (x *exchange) positionOf(k key) int {
	if position, ok := x.positions[k]; ok {
		return position
	}
	if x.cluster || len(x.runs) == 0 {
		x.startRun()
	}
	r, start := x.runs[len(x.runs)-1], len(x.names)
	x.names = appendKey(x.names, x.store.prefix, k)
	r.keys = append(r.keys, rueidis.BinaryString(x.names[start:]))
	a := account{key: k, run: r, number: len(r.keys)}
	if k.places {
		a.held, r.leases = x.store.places.report(k.id), true
	}
	x.positions[k], x.accounts = len(x.accounts), append(x.accounts, a)
	return len(x.accounts) - 1
}

// positionBeside adds an account that lies in the key of the one at home.
func (x *exchange) positionBeside(home int, k key) int {
	x.accounts = append(x.accounts, account{key: k, run: x.accounts[home].run})
	return len(x.accounts) - 1
}

func (x *exchange) startRun() {
	last := len(x.runs)
	if x.runs = slices.Grow(x.runs, 1)[:last+1]; x.runs[last] == nil {
		x.runs[last] = new(run)
	}
	r := x.runs[last]
	r.keys, r.entries, r.leases = r.keys[:0], r.entries[:0], false
}

// read works out e's results from the script's verdict and the account that came with it.
func (x *exchange) read(e *entry) error {
	a := &x.accounts[e.account]
	now := a.run.reply.now
	verdict, text, err := a.run.reply.next()
	// While a node pays it still decides alone, so what it knows must not change.
	if err != nil || e.action == pay {
		return err
	}
	under, judge, trial := e.terms, e.terms, e.Charge
	if text[:termsBytes] != e.terms.text {
		// The key stays with a faster bucket until it has room in e's.
		spec := readSpec(text)
		under = x.store.terms.of(spec)
		spec.Burst = e.terms.Burst
		if judge = x.store.terms.of(spec); under.quota == nil || judge.quota == nil {
			under, judge = e.terms, e.terms
		}
		trial.Role, trial.Ahead = keytable.Enforced, 0
	}
	if verdict == made {
		trial.Cost = 0
	}
	var usage keytable.Usage
	readUsage(text, under, &usage)
	judged := usage
	if under != e.terms {
		judged.Owed, judged.OwedUntil = readDebt(text, under)
		judged.Owed = min(judged.Owed, e.terms.Burst-under.Burst)
	}
	judge.quota.Answer(now, &judged, &trial)
	// A local bucket rounds an awkward rate, so at the very edge it may disagree.
	if room := verdict != noRoom; room != trial.Result.OK {
		if trial.Result = (ratelimit.Result{OK: room}); !room {
			trial.Result.RetryAfter = time.Microsecond
		}
	}
	e.Result, e.Reset, e.Made, e.Receipt = trial.Result, trial.Reset, verdict == made, keytable.Receipt{At: now.UnixMicro()}
	if e.action != peek && !under.blocks() && (e.action == take || e.periods == 1) {
		a.terms, a.usage = under, usage
		a.exhausted = e.action == take && (verdict == noRoom || e.Result.Remaining == 0)
	}
	return nil
}

// remember keeps what the latest batch showed, to refuse by and for an outage.
func (x *exchange) remember(b *batch, elapsed time.Duration) {
	s := x.store
	for i := range x.accounts {
		switch a := &x.accounts[i]; {
		case a.terms == nil:
		case a.places:
			s.places.confirm(a.id, a.usage.Part, a.usage.Counts[0], a.terms.Limit, elapsed)
		case elapsed-b.opened <= s.timeout: // a late answer would undo what has been decided alone since
			s.known.RestoreAt(a.run.reply.now, a.id, a.terms.quota, &a.usage)
			s.refusals.note(a, b.opened, b.opened+s.refusalLife)
		}
	}
}
