// Package policy reads an [adaptive.Policy] from a YAML file, says where the
// file's mistakes are, and keeps a Limiter in step with it. docs/policy.md
// describes the format.
package policy

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/adaptived/adaptived/adaptive"
)

// Parse reads a policy and validates it. Its error is a [Mistakes], in which
// the file is called name. A keys file is read from the folder of name.
func Parse(name string, data []byte) (adaptive.Policy, error) {
	return newDecoder(name).decode(data)
}

// Load parses the regular file at path.
func Load(path string) (adaptive.Policy, error) {
	data, err := readFile(path, maxBytes)
	if err != nil {
		return adaptive.Policy{}, err
	}
	return Parse(path, data)
}

// Check is Load, and also takes for mistakes the parts that are [adaptive.Policy.Unreachable].
func Check(path string) (adaptive.Policy, error) {
	data, err := readFile(path, maxBytes)
	if err != nil {
		return adaptive.Policy{}, err
	}
	d := newDecoder(path)
	p, err := d.decode(data)
	if err != nil {
		return p, err
	}
	return p, d.locate(p.Unreachable())
}

// readFile reads just enough of a file that has more than most bytes to show that.
func readFile(path string, most int64) ([]byte, error) {
	// Opening a named pipe would otherwise wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("read %s: is a directory; name a file in it", path)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("read %s: is a pipe or a device; save it in a regular file", path)
	}
	data := bytes.NewBuffer(make([]byte, 0, min(info.Size(), most)+1+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(f, most+1))
	return data.Bytes(), err
}
