package overload

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/signals"
)

type noLoad struct{}

func (noLoad) Read() signals.Reading { return signals.Reading{} }

func TestADestinationsIdleTimeStartsWhenItIsAdded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Start(Config{Source: noLoad{}, LeaseTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler)}, Settings{Law: law.DefaultConfig()})
		time.Sleep(2 * idleDestinationLifetime)
		c.loop.stop() // the test does the ticking

		p := c.Destination("api")
		p.woken.Store(false) // a tick can find the pool before it is woken
		c.loop.tick(false)
		if c.Destination("api") != p {
			t.Fatal("a new destination was dropped")
		}
		time.Sleep(idleDestinationLifetime)
		c.loop.tick(false)
		if c.Destination("api") == p {
			t.Error("an idle destination was kept")
		}
	})
}
