package proxy

import "sync"

// CopyBuffers is an httputil.BufferPool. The zero value is ready to use.
type CopyBuffers struct{ pool sync.Pool }

type copyBuffer = [32 << 10]byte

// Get returns a buffer.
func (b *CopyBuffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

// Put takes back what Get returned.
func (b *CopyBuffers) Put(buffer []byte) { b.pool.Put((*copyBuffer)(buffer)) }
