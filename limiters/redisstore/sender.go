package redisstore

import (
	"context"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// sender sends one batch at a time to Redis and reads the answers. It reuses its buffers.
type sender struct {
	store  *Store
	client rueidis.Client
	// ownClock says that scripts may not read Redis's clock, and are sent the node's.
	ownClock bool
	time     []byte

	positions map[key]int
	accounts  []account
	runs      []*run
	names     []byte
	place     *placement
	// failedKey is a key that Redis did not answer for.
	failedKey string
}

// account is one that a batch uses.
type account struct {
	key
	// number is the key's position in run.keys, from 1. final is the offset in run.entries of
	// the finalFlag of the last entry to change the key, or 0.
	run           *run
	number, final int
	// held is this node's slots before the batch.
	held int

	// The rest is as the last entry that was not a peek left it. stored is nil if there was
	// none.
	stored *storedLimit
	usage  keytable.Usage
	// exhausted says that the next call may well be refused.
	exhausted bool
	// shown is for the backup. Of a rule's periods, the first account has them all.
	shown shownValue
}

// send sets the results in b's entries, of which there are some.
func (snd *sender) send(ctx context.Context, b *batch, sent time.Duration) error {
	failed, err := snd.execute(ctx, snd.write(b), sent)
	// Some servers show that they are sharded only by this refusal.
	if refusal, ok := rueidis.IsRedisErr(err); ok && strings.Contains(refusal.Error(), "CROSSSLOT") && !snd.store.sharded.Swap(true) {
		failed, err = snd.execute(ctx, snd.write(b), sent)
	}
	if err != nil {
		// The client may still be reading the buffers.
		snd.failedKey, snd.runs, snd.names, snd.time = failed.keys[0], nil, nil, nil
		return err
	}
	for i := range b.calls {
		c := &b.calls[i]
		c.ok = true
		for j := c.from; j < c.to; j++ {
			e := &b.entries[j]
			if err := snd.read(e); err != nil {
				return err
			}
			c.ok = c.ok && (e.Result.OK || e.Role != keytable.Enforced)
		}
	}
	return nil
}

// execute makes the runs by whichever clock is in use, and returns the run that met an error.
func (snd *sender) execute(ctx context.Context, runs []*run, sent time.Duration) (*run, error) {
	s := snd.store
	if snd.time = snd.time[:0]; snd.ownClock {
		snd.time = strconv.AppendInt(snd.time, s.clockAt(sent).UnixMicro(), 10)
	}
	for _, r := range runs {
		r.time = snd.time
	}
	failed, err := s.script.execute(ctx, snd.client, runs, false)
	if err == nil && !snd.ownClock {
		s.setClock(runs[0].reply.now, sent)
	}
	return failed, err
}

// write encodes b as runs of the script.
func (snd *sender) write(b *batch) []*run {
	clear(snd.positions)
	snd.place = snd.store.placement.Load()
	snd.accounts, snd.runs, snd.names = snd.accounts[:0], snd.runs[:0], snd.names[:0]
	for number := range b.calls {
		c := &b.calls[number]
		for i := c.from; i < c.to; i++ {
			e := &b.entries[i]
			home := snd.positionOf(e.key)
			if e.home, e.account = home, home; e.ID != e.key.id {
				// A further period has an account of its own, in the same Redis key.
				e.account = len(snd.accounts)
				snd.accounts = append(snd.accounts, account{key: key{id: e.ID}, run: snd.accounts[home].run})
			}
			a := &snd.accounts[home]
			number, extra := a.number, a.held
			if e.action >= refund && !a.concurrency {
				extra = int(e.Receipt.At)
			} else if e.stored.Algorithm == ratelimit.TokenBucketAlgorithm && e.Limit.Lowered() != nil {
				ago := time.Since(*e.Limit.Lowered())
				extra = int(snd.store.clockAt(snd.store.elapsed() - ago).UnixMicro())
			}
			if e.stored.calendarID != 0 {
				a.run.addCalendar(e.stored, snd.store.clockAt(snd.store.elapsed()))
			}
			if e.stored.blocks() {
				number = 0
			} else if e.action != peek {
				a.final = len(a.run.entries) + finalFlag
			}
			last := i == c.to-1 || snd.store.sharded.Load() && e.inCall == e.periods
			a.run.entries = appendEntry(a.run.entries, e, number, last, extra)
		}
	}
	for i := range snd.accounts {
		if a := &snd.accounts[i]; a.final > 0 {
			a.run.entries[a.final] = 1
		}
	}
	return snd.runs
}

func (snd *sender) positionOf(k key) int {
	if position, ok := snd.positions[k]; ok {
		return position
	}
	if snd.store.sharded.Load() || len(snd.runs) == 0 {
		snd.startRun()
	}
	r := snd.runs[len(snd.runs)-1]
	a := account{key: k, run: r, number: snd.addKey(r, snd.place.namespace(k.id.Counter), k)}
	if k.concurrency {
		a.held, r.leases = snd.store.slots.report(k.id), true
	} else {
		for _, namespace := range snd.place.inherited[k.id.Counter] {
			r.inherited = binary.LittleEndian.AppendUint32(r.inherited, uint32(a.number))
			r.inherited = binary.LittleEndian.AppendUint32(r.inherited, uint32(snd.addKey(r, namespace, k)))
		}
	}
	snd.positions[k], snd.accounts = len(snd.accounts), append(snd.accounts, a)
	return len(snd.accounts) - 1
}

func (snd *sender) addKey(r *run, namespace string, k key) (number int) {
	start := len(snd.names)
	snd.names = appendKey(snd.names, snd.store.prefix, namespace, k)
	r.keys = append(r.keys, rueidis.BinaryString(snd.names[start:]))
	return len(r.keys)
}

func (snd *sender) startRun() {
	last := len(snd.runs)
	if snd.runs = slices.Grow(snd.runs, 1)[:last+1]; snd.runs[last] == nil {
		snd.runs[last] = new(run)
	}
	r := snd.runs[last]
	r.keys, r.entries, r.inherited, r.leases = r.keys[:0], r.entries[:0], r.inherited[:0], false
	r.calendars, r.calendarIDs = r.calendars[:0], r.calendarIDs[:0]
}

// read works out e's results from the script's status and the account that came with it.
func (snd *sender) read(e *entry) error {
	a := &snd.accounts[e.account]
	now := a.run.reply.now
	status, text, err := a.run.reply.next()
	// A node replays while it is still on its local fallback, so what it knows must not change.
	if err != nil || e.action == replay {
		return err
	}
	current, effective, trial := e.stored, e.stored, e.Charge
	if text[:headerBytes] != e.stored.header {
		// The account stays under a faster bucket until it has room in e's. Meanwhile it refills
		// at that bucket's rate, and is held to e's burst.
		spec := readSpec(text)
		current = snd.store.limits.of(spec)
		spec.Burst = e.stored.Burst
		if effective = snd.store.limits.of(spec); current.local == nil || effective.local == nil {
			current, effective = e.stored, e.stored
		}
		trial.Role, trial.Ahead = keytable.Enforced, 0
	}
	if status == made {
		trial.Cost, trial.Margin = 0, 0
	}
	var usage keytable.Usage
	readUsage(text, current, &usage)
	effectiveUsage := usage
	if current != e.stored {
		effectiveUsage.CarryOver, effectiveUsage.CarryOverUntil = readCarryOver(text, current)
		effectiveUsage.CarryOver = min(effectiveUsage.CarryOver, e.stored.Burst-current.Burst)
	}
	effective.local.Answer(now, &effectiveUsage, &trial)
	// A local bucket rounds an awkward rate, so at the very edge it may disagree.
	if room := status != noRoom; room != trial.Result.OK {
		if trial.Result = (ratelimit.Result{OK: room}); !room {
			trial.Result.RetryAfter = time.Microsecond
		}
	}
	e.Result, e.Reset, e.Made, e.Receipt = trial.Result, trial.Reset, status == made, keytable.Receipt{At: now.UnixMicro()}
	if e.action != peek && !current.blocks() && (e.action != refund || e.periods == 1) {
		a.stored, a.usage = current, usage
		snd.accounts[e.home].shown.add(e, text, current)
		a.exhausted = e.action == take && (status == noRoom || e.Result.Remaining == 0)
	}
	return nil
}

// remember keeps what the latest batch showed, for the refusal cache and the local fallback.
func (snd *sender) remember(b *batch, elapsed time.Duration) {
	s := snd.store
	for i := range snd.accounts {
		switch a := &snd.accounts[i]; {
		case a.stored == nil:
		case a.concurrency:
			s.slots.confirm(a.id, a.usage.Part, a.usage.Counts[0], a.stored.Limit, elapsed)
		case elapsed-b.opened <= s.timeout: // a late answer would undo what the local fallback has charged since
			s.known.RestoreAt(a.run.reply.now, a.id, a.stored.local, &a.usage)
			s.refusals.note(a, b.opened, b.opened+s.refusalLife)
			if a.shown.accounts[0] != "" {
				s.backup.note(a.id, &a.shown, a.run.reply.now)
			}
		}
	}
}
