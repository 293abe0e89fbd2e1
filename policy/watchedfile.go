package policy

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// A file is polled by its path. Unlike change notifications, that works on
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

// watchedFile tells when a file has changed, and has been written to its end.
type watchedFile struct {
	path string
	// most is how much of the file is compared. A larger one also goes by its size, time and identity.
	most int64
	// seen is what the last poll found, and tried what was last offered to the limiter.
	seen, tried snapshot
	// touched is when the file's size, time or identity last changed, changed is
	// when its content did, and pendingSince is when that first differed from tried.
	touched, changed, pendingSince time.Time
}

// snapshot is what reading the file gave. info is nil if there was no file.
type snapshot struct {
	info fs.FileInfo
	data []byte
	err  error
	// touched is zero unless data is only the start of the file.
	touched time.Time
}

func (s snapshot) sameContent(t snapshot) bool {
	return bytes.Equal(s.data, t.data) && fmt.Sprint(s.err) == fmt.Sprint(t.err) && s.touched.Equal(t.touched)
}

// poll looks at the file, and reports whether it is time to load it.
func (f *watchedFile) poll(now time.Time) bool {
	last := f.seen
	f.seen.info, _ = os.Stat(f.path) // reading it gives the same error
	before, after := last.info, f.seen.info
	existed := before != nil && after != nil
	replaced := existed && !os.SameFile(before, after)
	if !existed || replaced || before.Size() != after.Size() || !before.ModTime().Equal(after.ModTime()) {
		f.touched = now
	}
	if now.Sub(f.touched) <= mtimeResolution || last.err != nil || after.Size() <= smallFile {
		f.read()
	}
	if !f.seen.sameContent(last) {
		f.changed = now
	}
	if f.seen.sameContent(f.tried) {
		f.seen.data, f.pendingSince = f.tried.data, time.Time{} // one copy is enough
		return false
	}
	if f.pendingSince.IsZero() {
		f.pendingSince = now
	}
	// A file that is renamed into place again and again never settles, but each one is whole.
	return now.Sub(f.changed) >= settleTime || replaced && now.Sub(f.pendingSince) >= settleTime
}

func (f *watchedFile) read() {
	f.seen.data, f.seen.err = readFile(f.path, f.most)
	if f.seen.touched = (time.Time{}); int64(len(f.seen.data)) > f.most {
		f.seen.touched = f.touched
	}
}

// pending reports whether the file differs from what was last tried.
func (f *watchedFile) pending() bool { return !f.pendingSince.IsZero() }

func (f *watchedFile) markTried() { f.tried, f.pendingSince = f.seen, time.Time{} }
