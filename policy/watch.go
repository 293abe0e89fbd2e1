package policy

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// Watcher keeps a Limiter's policy in step with a file.
type Watcher struct {
	limiter *adaptive.Limiter
	name    string
	stop    context.CancelFunc
	stopped chan struct{}

	// keys has no path unless the policy has named a keys file.
	policy, keys watchedFile
	// failure is the reload error that the limiter's status shows, or "".
	failure string
}

// Watch loads the file at path into l, and fails if it cannot. Until Close, it
// then loads it again within 2 s of each change to it or to its keys file, and at once on
// SIGHUP, which no longer ends the process.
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
	w := &Watcher{limiter: l, name: path, policy: watchedFile{path: absolute, most: maxBytes}, stopped: make(chan struct{})}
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

// poll reports whether it is time to load the files. One that is being written holds up the other.
func (w *Watcher) poll(now time.Time) bool {
	policyIsDue, keysAreDue := w.policy.poll(now), w.keys.path != "" && w.keys.poll(now)
	return policyIsDue && (keysAreDue || !w.keys.pending()) || keysAreDue && !w.policy.pending()
}

// watchKeys notes the state of the keys file before it is read, so that no later change is missed.
func (w *Watcher) watchKeys(path string) {
	w.keys = watchedFile{path: path, most: smallFile}
	w.keys.poll(time.Now())
	w.keys.markTried()
}

// reloadNow loads the file as it is, and reports a failure even if it is not new.
func (w *Watcher) reloadNow() error {
	w.policy.poll(time.Now())
	w.policy.read()
	w.failure = ""
	return w.reload()
}

// reload offers the limiter what the last poll found.
func (w *Watcher) reload() error {
	w.policy.markTried()
	d, err := newDecoder(w.name), w.policy.seen.err
	d.folder, d.beforeKeys, w.keys = filepath.Dir(w.policy.path), w.watchKeys, watchedFile{}
	var p adaptive.Policy
	if err == nil {
		p, err = d.decode(w.policy.seen.data)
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
