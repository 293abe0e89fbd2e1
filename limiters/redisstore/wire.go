package redisstore

import (
	"context"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

const (
	headerBytes = 25
	numberBytes = 8
)

// The script's statuses for a charge.
const (
	noRoom = 'n'
	made   = 'm'
	// noRoomWithCarryOver is noRoom, with a carry-over after the account.
	noRoomWithCarryOver = 'o'
)

var errBadReply = errors.New("the script's reply is malformed")

func appendNumbers(to []byte, numbers ...int) []byte {
	for _, n := range numbers {
		to = binary.LittleEndian.AppendUint64(to, math.Float64bits(float64(n)))
	}
	return to
}

// numberAt reads the i-th number. A damaged key may hold any bits, so it keeps to the script's range.
func numberAt(text string, i int) int {
	n := math.Float64frombits(binary.LittleEndian.Uint64([]byte(text[i*numberBytes:][:numberBytes])))
	if !(n > 0) {
		return 0
	}
	return int(min(n, 1<<53))
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// finalFlag is where an entry says that it is the last to change its key, which is then written.
const finalFlag = 4

// appendEntry writes e for the script. last ends the entries that are made together. extra
// is the time of a charge that is refunded or replayed, when a bucket was lowered, or the slots that this node holds.
func appendEntry(to []byte, e *entry, keyNumber int, last bool, extra int) []byte {
	queued := e.Cost < 0 || e.Cost > 0 && e.Ahead > 0 && e.Role != keytable.Counted
	to = append(to, byte(min(e.action, replay)), byte(e.Role), flag(queued), flag(last), 0, e.inCall, e.inValue, e.periods)
	to = binary.LittleEndian.AppendUint32(to, uint32(keyNumber))
	to = binary.LittleEndian.AppendUint32(to, uint32(min(e.Margin, math.MaxInt32)))
	return appendNumbers(append(to, e.stored.header...), max(e.Cost, 0), extra)
}

// reply is what is still unread of a script's answer.
type reply struct {
	text string
	now  time.Time
}

func readReply(result rueidis.RedisResult) (reply, error) {
	text, err := result.ToString()
	if err != nil {
		return reply{}, err
	}
	if len(text) < numberBytes {
		return reply{}, errBadReply
	}
	return reply{text[numberBytes:], time.UnixMicro(int64(numberAt(text, 0)))}, nil
}

// next reads the status of one entry, and its account as the call left it.
func (r *reply) next() (status byte, account string, err error) {
	size := 1 + headerBytes + 3*numberBytes
	if len(r.text) > 1 && ratelimit.Algorithm(r.text[1]) == ratelimit.SlidingWindowAlgorithm {
		size += keytable.QuotaSubWindows * numberBytes
	}
	hasCarryOver := len(r.text) > 0 && r.text[0] == noRoomWithCarryOver
	if hasCarryOver {
		size += 2 * numberBytes
	}
	if len(r.text) < size {
		return 0, "", errBadReply
	}
	status, account, r.text = r.text[0], r.text[1:size], r.text[size:]
	if hasCarryOver {
		status = noRoom
	}
	return status, account, nil
}

func readSpec(account string) ratelimit.Spec {
	numbers := account[1:]
	return ratelimit.Spec{
		Algorithm: ratelimit.Algorithm(account[0]), Limit: numberAt(numbers, 0),
		Period: time.Duration(numberAt(numbers, 1)) * time.Microsecond, Burst: numberAt(numbers, 2),
	}
}

// readUsage reads an account that is counted under t. For concurrency, Part is this node's slots.
func readUsage(account string, t *storedLimit, u *keytable.Usage) {
	numbers := account[headerBytes:]
	*u = keytable.Usage{At: time.UnixMicro(int64(numberAt(numbers, 0)))}
	if t.Algorithm != ratelimit.SlidingWindowAlgorithm {
		u.Counts[0], u.Part, u.Parts = numberAt(numbers, 1), numberAt(numbers, 2), int(t.Period.Microseconds())
		return
	}
	for i := range keytable.QuotaSubWindows {
		u.Counts[i] = numberAt(numbers, i+3)
	}
	u.Counts[keytable.QuotaSubWindows] = numberAt(numbers, 1)
}

// readCarryOver returns the cost that did not fit in a token bucket, and until when it counts.
func readCarryOver(account string, t *storedLimit) (cost int, until time.Time) {
	numbers := account[headerBytes:]
	if t.Algorithm != ratelimit.TokenBucketAlgorithm || len(numbers) < 5*numberBytes {
		return 0, until
	}
	return numberAt(numbers, 3), time.UnixMicro(int64(numberAt(numbers, 4)))
}

// run is one call of the script.
type run struct {
	keys    []string
	entries []byte
	// leases says that some key is a concurrency rule's.
	leases bool
	// time is empty if the script is to read Redis's clock.
	time []byte
	// inherited has pairs of key numbers: a key, and a predecessor's for the same caller.
	inherited []byte
	// backup is a value for the one key, which then has no entries.
	backup string
	// calendars has the windows of each of calendarIDs.
	calendars   []byte
	calendarIDs []int
	reply       reply
}

// script is quotas.lua, with the arguments that never change.
type script struct {
	source, digest string
	node           string
	lease          string
}

func newScript(source, node string) script {
	digest := sha1.Sum([]byte(source))
	return script{source, hex.EncodeToString(digest[:]), node, strconv.FormatInt(leaseLife.Microseconds(), 10)}
}

func (s *script) command(client rueidis.Client, r *run, withSource bool) rueidis.Completed {
	keys := int64(len(r.keys))
	arguments := []string{rueidis.BinaryString(r.entries), s.node, s.lease, rueidis.BinaryString(r.time), rueidis.BinaryString(r.inherited), r.backup, rueidis.BinaryString(r.calendars)}
	if !r.leases && len(r.time)+len(r.inherited)+len(r.backup)+len(r.calendars) == 0 {
		arguments = arguments[:1]
	}
	if withSource {
		return client.B().Eval().Script(s.source).Numkeys(keys).Key(r.keys...).Arg(arguments...).Build()
	}
	return client.B().Evalsha().Sha1(s.digest).Numkeys(keys).Key(r.keys...).Arg(arguments...).Build()
}

// execute makes the runs in one round trip, and sets their replies. With an
// error it returns the run that met it. Only a run that Redis says it did not
// make is sent again.
func (s *script) execute(ctx context.Context, client rueidis.Client, runs []*run, withSource bool) (*run, error) {
	var results []rueidis.RedisResult
	if len(runs) == 1 {
		results = []rueidis.RedisResult{client.Do(ctx, s.command(client, runs[0], withSource))}
	} else {
		commands := make([]rueidis.Completed, len(runs))
		for i, r := range runs {
			commands[i] = s.command(client, r, withSource)
		}
		results = client.DoMulti(ctx, commands...)
	}
	var again []*run
	for i, r := range runs {
		var err error
		r.reply, err = readReply(results[i])
		if refusal, ok := rueidis.IsRedisErr(err); ok && refusal.IsNoScript() && !withSource {
			again = append(again, r)
		} else if err != nil {
			return r, err
		}
	}
	if len(again) > 0 {
		return s.execute(ctx, client, again, true)
	}
	return nil, nil
}
