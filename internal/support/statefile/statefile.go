// Package statefile keeps state across restarts, in one file that one process owns.
//
// The file is a snapshot, which is replaced atomically, followed by the changes
// since. So the cost of a save follows the traffic, and not the size of the state.
package statefile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	// saveInterval, and the time that one save takes, bound what a kill loses.
	saveInterval = 5 * time.Second
	// lockWait gives a process that is stopping the time for its last save.
	lockWait = 2 * time.Second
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

type keeper struct {
	path     string
	sections []Section
	logger   *slog.Logger

	// file is nil if the next save must write a snapshot.
	file                       *os.File
	snapshotBytes, changeBytes int
	frame                      []byte
	failing                    bool
}

// Keep loads the sections from the file at path, and saves them there until stop
// has returned. A section is known by its position, and may be nil.
//
// No fault of the file stops the process: each is logged once.
func Keep(path string, logger *slog.Logger, sections ...Section) (stop func()) {
	k := &keeper{path: path, sections: sections, logger: logger.With("state_file", path)}
	lock := flock.New(path + ".lock")
	if err := k.open(lock); err != nil {
		k.logger.Error("the state file cannot be used, so spent quota will not survive a restart", "error", err)
		lock.Close()
		return func() {}
	}
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		defer lock.Close()
		k.run(stopping)
	})
	return func() {
		close(stopping)
		running.Wait()
	}
}

func (k *keeper) open(lock *flock.Flock) error {
	if info, err := os.Stat(k.path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if err := os.MkdirAll(filepath.Dir(k.path), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, lockWait/100); errors.Is(err, context.DeadlineExceeded) {
		return errors.New("it is locked by another process; give each its own")
	} else if err != nil {
		return err
	}
	err := k.load()
	if !errors.Is(err, errDamaged) {
		return err
	}
	// It is kept, since a mistyped path may have named some other file.
	aside := k.path + ".damaged"
	if moveErr := os.Rename(k.path, aside); moveErr != nil {
		return fmt.Errorf("%w, and cannot be moved: %w", err, moveErr)
	}
	k.logger.Error("the state file was not read to its end, so some spent quota is forgotten", "error", err, "moved_to", aside)
	return nil
}

func (k *keeper) load() error {
	file, err := os.Open(k.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	// An empty file, as touch or mktemp leaves, holds no state yet.
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		return err
	}
	return readFrames(file, func(number byte, chunk []byte) error {
		if int(number) > len(k.sections) || k.sections[number-1] == nil {
			return nil
		}
		return k.sections[number-1].Load(chunk)
	})
}

func (k *keeper) run(stopping <-chan struct{}) {
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	for {
		if k.file == nil || k.changeBytes > max(k.snapshotBytes, minChangeBytes) {
			k.report(k.saveSnapshot())
		} else {
			k.report(k.saveChanges())
		}
		select {
		case <-ticker.C:
		case <-stopping:
			// The changes go first: they are quick, and the process may be killed during a long snapshot.
			if k.file != nil {
				k.report(k.saveChanges())
			}
			k.report(k.saveSnapshot())
			k.closeFile()
			return
		}
	}
}

func (k *keeper) report(err error) {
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

func (k *keeper) closeFile() {
	if k.file != nil {
		k.file.Close()
		k.file = nil
	}
}

func (k *keeper) saveChanges() error {
	written, err := k.writeSections(k.file, false)
	if k.changeBytes += written; err != nil || written == 0 {
		return err
	}
	return k.file.Sync()
}

func (k *keeper) saveSnapshot() (err error) {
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

func (k *keeper) writeSnapshot(file *os.File) (err error) {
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

func (k *keeper) writeSections(file *os.File, all bool) (written int, err error) {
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
