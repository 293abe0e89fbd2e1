package gate

// callList links the calls that wait in one line. A call is in at most one.
type callList struct{ oldest, newest *callState }

func (l *callList) append(t *callState) {
	if t.older = l.newest; l.newest != nil {
		l.newest.newer = t
	} else {
		l.oldest = t
	}
	l.newest, t.queued = t, true
}

func (l *callList) remove(t *callState) {
	if t.older != nil {
		t.older.newer = t.newer
	} else {
		l.oldest = t.newer
	}
	if t.newer != nil {
		t.newer.older = t.older
	} else {
		l.newest = t.older
	}
	t.queued, t.older, t.newer = false, nil, nil
}
