// Package sse tells the events of a streamed answer from what only keeps it open.
package sse

// HasEvent reports whether a part of an answer has a line that is neither empty nor, in
// the format of server-sent events, a comment. Servers send those while a call still queues.
func HasEvent[Text string | []byte](part Text) bool {
	inComment := false
	for i := range len(part) {
		switch part[i] {
		case '\r', '\n':
			inComment = false
		case ':':
			inComment = true
		default:
			if !inComment {
				return true
			}
		}
	}
	return false
}
