package adaptive

// StateFile returns the path given to [WithStateFile], or "" while the Limiter does
// not save there, as when another process has the file.
func (l *Limiter) StateFile() string {
	if l.state == nil || !l.state.Owned() {
		return ""
	}
	return l.settings.stateFile
}

// SaveState saves the state file now, if there is one. Call it before a listener is
// closed, so that a process which takes over the port reads all that has been spent.
func (l *Limiter) SaveState() {
	if l.state != nil {
		l.state.Save()
	}
}
