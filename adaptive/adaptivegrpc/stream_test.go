package adaptivegrpc_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

func TestAServerHoldsStreamsThatWorkToWhatItServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slots, messages, gap = 16, 10, 100 * time.Millisecond
		pool := make(chan struct{}, slots)
		conn := shop{follow: func(stream grpc.ServerStream) (err error) {
			pool <- struct{}{}
			defer func() { <-pool }()
			for i := 0; i < messages && err == nil; i++ {
				time.Sleep(gap)
				err = stream.SendMsg(new(emptypb.Empty))
			}
			return err
		}}.serve(t, inServer(newLimiter(t)))

		random := rand.New(rand.NewPCG(1, 2))
		onTime := func(perSecond float64, lasting time.Duration) int64 {
			var calls sync.WaitGroup
			var count atomic.Int64
			for start := time.Now(); time.Since(start) < lasting; time.Sleep(time.Duration(random.ExpFloat64() / perSecond * float64(time.Second))) {
				calls.Go(func() {
					sent := time.Now()
					stream, err := open(t.Context(), conn)
					if err != nil || stream.RecvMsg(new(emptypb.Empty)) != nil {
						return
					}
					wait := time.Since(sent)
					for err == nil {
						err = stream.RecvMsg(new(emptypb.Empty))
					}
					if errors.Is(err, io.EOF) && wait < gap+500*time.Millisecond {
						count.Add(1)
					}
				})
			}
			calls.Wait()
			return count.Load()
		}
		onTime(5, 5*time.Second)
		const capacity = slots * 20 * int64(time.Second/(messages*gap))
		if got := onTime(50, 20*time.Second); got < capacity*85/100 {
			t.Errorf("%d streams began on time, of the %d that the server can do", got, capacity)
		}
	})
}
