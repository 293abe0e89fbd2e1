package policy

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// The file is polled by its path. Unlike change notifications, that works on
// every file system, and whichever link or directory on the way is replaced.
const (
	pollInterval = 200 * time.Millisecond
	// settleTime is how long content must stay the same to be taken as fully written.
	settleTime = 800 * time.Millisecond
	// A file of up to smallFile bytes is read at every poll.
	smallFile = 64 << 10
	// mtimeResolution is the longest that a file system may take to show a new time of change.
	mtimeResolution = 2 * time.Second
)

// Watcher keeps a Limiter's policy in step with a file.
type Watcher struct {
	limiter    *adaptive.Limiter
	name, path string
	stop       context.CancelFunc
	stopped    chan struct{}

	// seen is what the last poll found, and tried what was last offered to the limiter.
	seen, tried snapshot
	// touched is when the file's size, time or identity last changed, changed is
	// when its content did, and pendingSince is when that first differed from tried.
	touched, changed, pendingSince time.Time
	// failure is the reload error that the limiter's status shows, or "".
	failure string
}

// Watch loads the file at path into l, and fails if it cannot. Until Close, it
// then loads it again within 2 s of each change, and at once on SIGHUP, which no
// longer ends the process.
//
// A file that is bad, missing or empty leaves the old policy in force. l logs
// the failure and shows it in its Status until the file is good again.
func Watch(l *adaptive.Limiter, path string) (*Watcher, error) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	w, err := watch(l, path, hangups)
	if err != nil {
		signal.Stop(hangups)
	}
	return w, err
}

func watch(l *adaptive.Limiter, path string, hangups chan os.Signal) (*Watcher, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	w := &Watcher{limiter: l, name: path, path: absolute, stopped: make(chan struct{})}
	if err := w.reloadNow(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	go func() {
		defer close(w.stopped)
		defer signal.Stop(hangups)
		w.run(ctx, hangups)
	}()
	return w, nil
}

// Close stops watching, and leaves the policy in force. It may be called twice.
func (w *Watcher) Close() {
	w.stop()
	<-w.stopped
}

// run drops the errors of reloads, since the limiter logs and shows them.
func (w *Watcher) run(ctx context.Context, hangups <-chan os.Signal) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			_ = w.reloadNow()
		case <-ticker.C:
			if w.poll(time.Now()) {
				_ = w.reload()
			}
		}
	}
}

// snapshot is what reading the file gave. info is nil if there was no file.
type snapshot struct {
	info fs.FileInfo
	data []byte
	err  error
}

func (s snapshot) sameContent(t snapshot) bool {
	return bytes.Equal(s.data, t.data) && fmt.Sprint(s.err) == fmt.Sprint(t.err)
}

// poll looks at the file, and reports whether it is time to load it.
func (w *Watcher) poll(now time.Time) bool {
	last := w.seen
	w.seen.info, _ = os.Stat(w.path) // reading it gives the same error
	before, after := last.info, w.seen.info
	existed := before != nil && after != nil
	replaced := existed && !os.SameFile(before, after)
	if !existed || replaced || before.Size() != after.Size() || !before.ModTime().Equal(after.ModTime()) {
		w.touched = now
	}
	if now.Sub(w.touched) <= mtimeResolution || last.err != nil || after.Size() <= smallFile {
		w.seen.data, w.seen.err = readFile(w.path)
	}
	if !w.seen.sameContent(last) {
		w.changed = now
	}
	if w.seen.sameContent(w.tried) {
		w.seen.data, w.pendingSince = w.tried.data, time.Time{} // one copy is enough
		return false
	}
	if w.pendingSince.IsZero() {
		w.pendingSince = now
	}
	// A file that is renamed into place again and again never settles, but each one is whole.
	return now.Sub(w.changed) >= settleTime || replaced && now.Sub(w.pendingSince) >= settleTime
}

// reloadNow loads the file as it is, and reports a failure even if it is not new.
func (w *Watcher) reloadNow() error {
	w.poll(time.Now())
	w.seen.data, w.seen.err = readFile(w.path)
	w.failure = ""
	return w.reload()
}

// reload offers the limiter what the last poll found.
func (w *Watcher) reload() error {
	w.tried, w.pendingSince = w.seen, time.Time{}
	d, err := newDecoder(w.name), w.seen.err
	var p adaptive.Policy
	if err == nil {
		p, err = d.decode(w.seen.data)
	}
	if err != nil && err.Error() == w.failure {
		return err
	}
	invalid := w.limiter.Reload(func() (adaptive.Policy, error) { return p, err })
	if w.failure = ""; err != nil {
		w.failure = err.Error()
		return err
	}
	return d.locate(invalid)
}
