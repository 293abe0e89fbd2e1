// Package statefile keeps state across restarts, in one file that one process owns.
//
// The file is a snapshot, which is replaced atomically, followed by the changes
// since. So the cost of a save follows the traffic, and not the size of the state.
// It also lets a process read the file while the owner writes it, as the two do in
// a restart that overlaps.
package statefile

import (
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

const (
	// saveInterval, and the time that one save takes, bound what a kill loses.
	saveInterval = 5 * time.Second
	// The changes are folded into a new snapshot once they outweigh the old one, and minChangeBytes.
	minChangeBytes = 1 << 20
)

// Section is one owner's part of the state.
type Section interface {
	// Save emits all of the state, or only what has changed since the last Save. It
	// may reuse a chunk once emit has returned. Calls go on meanwhile.
	Save(all bool, emit func(chunk []byte) error) error
	// Load takes the chunks in the order in which they were emitted, before any call.
	Load(chunk []byte) error
}

// Merger is a Section that can take in what another process saved after Load.
type Merger interface {
	// Merge takes all the chunks again, while calls go on.
	Merge(chunk []byte) error
}

// Keeper saves sections to a file.
type Keeper struct {
	path     string
	sections []Section
	logger   *slog.Logger

	lock *flock.Flock
	// owned says that the lock is held and the file has been read, so it may be written.
	owned atomic.Bool
	// obstacle is the logged reason why it is not owned.
	obstacle string

	// A request to save is a channel, which is closed once that is done.
	requests          chan chan struct{}
	stopping, stopped chan struct{}

	// file is nil if the next save must write a snapshot.
	file                       *os.File
	snapshotBytes, changeBytes int
	frame                      []byte
	failing                    bool
}

// Keep loads the sections from the file at path, and saves them there until Close.
// A section is known by its position, and may be nil. If the file cannot be owned
// yet, it is read all the same, and each save tries again.
//
// No fault of the file stops the process: each is logged once.
func Keep(path string, logger *slog.Logger, sections ...Section) *Keeper {
	k := &Keeper{
		path: path, sections: sections, logger: logger.With("state_file", path), lock: flock.New(path + ".lock"),
		requests: make(chan chan struct{}), stopping: make(chan struct{}), stopped: make(chan struct{}),
	}
	k.own(Section.Load, true)
	go k.run()
	return k
}

// Owned reports whether this process is the one that saves to the file.
func (k *Keeper) Owned() bool { return k.owned.Load() }

// Save saves now, and returns when that is done. After Close it does nothing.
func (k *Keeper) Save() {
	done := make(chan struct{})
	select {
	case k.requests <- done:
		<-done
	case <-k.stopped:
	}
}

// Close saves for the last time, and gives up the file.
func (k *Keeper) Close() {
	close(k.stopping)
	<-k.stopped
}

func (k *Keeper) run() {
	defer close(k.stopped)
	defer k.lock.Close()
	defer k.closeFile()
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	if k.Owned() {
		k.save(true)
	}
	for {
		select {
		case <-ticker.C:
			k.save(k.changeBytes > max(k.snapshotBytes, minChangeBytes))
		case done := <-k.requests:
			k.save(false)
			close(done)
		case <-k.stopping:
			// The changes go first: they are quick, and the process may be killed during a long snapshot.
			if k.file != nil {
				k.save(false)
			}
			k.save(true)
			return
		}
	}
}

// save appends the changes, unless a snapshot is asked for or there is none to append to.
func (k *Keeper) save(snapshot bool) {
	if !k.Owned() && !k.own(merge, false) {
		return
	}
	if snapshot || k.file == nil {
		k.report(k.saveSnapshot())
	} else {
		k.report(k.saveChanges())
	}
}

func (k *Keeper) report(err error) {
	if err != nil {
		// The sections take the changes for saved, so only a snapshot can make up for them.
		k.closeFile()
	}
	switch {
	case err != nil && !k.failing:
		k.logger.Error("the state file cannot be written, so spent quota will not survive a restart until it can", "error", err)
	case err == nil && k.failing:
		k.logger.Info("the state file is being written again")
	}
	k.failing = err != nil
}

func (k *Keeper) closeFile() {
	if k.file != nil {
		k.file.Close()
		k.file = nil
	}
}

func (k *Keeper) saveChanges() error {
	written, err := k.writeSections(k.file, false)
	if k.changeBytes += written; err != nil || written == 0 {
		return err
	}
	return k.file.Sync()
}

func (k *Keeper) saveSnapshot() (err error) {
	k.closeFile()
	// The lock makes the name ours. With O_EXCL, the file is new and has this mode.
	temporary := k.path + ".new"
	os.Remove(temporary)
	defer os.Remove(temporary)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Windows renames no file that is open.
	if err := errors.Join(k.writeSnapshot(file), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary, k.path); err != nil {
		return err
	}
	k.changeBytes = 0
	k.file, err = os.OpenFile(k.path, os.O_WRONLY|os.O_APPEND, 0)
	return err
}

func (k *Keeper) writeSnapshot(file *os.File) (err error) {
	if _, err := file.WriteString(header); err != nil {
		return err
	}
	if k.snapshotBytes, err = k.writeSections(file, true); err != nil {
		return err
	}
	if _, err := file.Write(appendFrame(nil, endOfSnapshot, nil)); err != nil {
		return err
	}
	return file.Sync()
}

func (k *Keeper) writeSections(file *os.File, all bool) (written int, err error) {
	for i, section := range k.sections {
		if section == nil {
			continue
		}
		err := section.Save(all, func(chunk []byte) error {
			k.frame = appendFrame(k.frame[:0], byte(i+1), chunk)
			n, err := file.Write(k.frame)
			written += n
			return err
		})
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
