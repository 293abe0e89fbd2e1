package statefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

var errLocked = errors.New("it is locked by another process")

func merge(section Section, chunk []byte) error {
	if merger, ok := section.(Merger); ok {
		return merger.Merge(chunk)
	}
	return nil
}

// own tries to become the file's owner, and gives take what the last one left.
func (k *Keeper) own(take func(Section, []byte) error, readUnlocked bool) bool {
	err := k.takeLock()
	if err == nil {
		err = k.readOrMoveAside(take)
	} else if readUnlocked && k.checkRegular() == nil {
		// A fault of the file is for its owner to report and mend.
		_ = k.read(take)
	}
	if err != nil {
		k.lock.Close()
		k.reportObstacle(err)
		return false
	}
	if k.obstacle != "" {
		k.logger.Info("the state file is saved from now on")
	}
	k.owned.Store(true)
	return true
}

func (k *Keeper) reportObstacle(err error) {
	switch {
	case err.Error() == k.obstacle:
	case errors.Is(err, errLocked):
		k.logger.Warn("the state file is locked by another process, so it is read but not saved until that one stops; if both are to stay, give each its own file")
	default:
		k.logger.Error("the state file cannot be used, so spent quota will not survive a restart until it can", "error", err)
	}
	k.obstacle = err.Error()
}

func (k *Keeper) takeLock() error {
	if err := k.checkRegular(); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(k.path), 0o700); err != nil {
		return err
	}
	locked, err := k.lock.TryLock()
	if err == nil && !locked {
		return errLocked
	}
	return err
}

// checkRegular keeps a device from being replaced, and a pipe from blocking the start.
func (k *Keeper) checkRegular() error {
	if info, err := os.Stat(k.path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	return nil
}

// readOrMoveAside needs the lock.
func (k *Keeper) readOrMoveAside(take func(Section, []byte) error) error {
	err := k.read(take)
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

func (k *Keeper) read(take func(Section, []byte) error) error {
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
		return take(k.sections[number-1], chunk)
	})
}
