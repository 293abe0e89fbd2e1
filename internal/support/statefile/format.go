package statefile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"strings"
)

// A file is a header line and then frames. A frame is its section's number in one
// byte, the length of its chunk in four, the chunk, and a CRC-32C of all those.
// Numbers are little-endian. An empty frame of section 0 ends the snapshot, and the
// frames after it are changes.
const (
	magic  = "adaptived state "
	header = magic + "1\n"

	endOfSnapshot = 0
	// maxChunkBytes keeps a damaged length from taking all memory.
	maxChunkBytes = 64 << 20
)

var (
	errOtherVersion = errors.New("it is in a format that this version cannot read")
	errDamaged      = errors.New("it is damaged")
)

func checksum(head, chunk []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Checksum(head, table), table, chunk)
}

func appendFrame(to []byte, section byte, chunk []byte) []byte {
	head := binary.LittleEndian.AppendUint32([]byte{section}, uint32(len(chunk)))
	return binary.LittleEndian.AppendUint32(append(append(to, head...), chunk...), checksum(head, chunk))
}

// readFrames gives each chunk to load, up to the first fault. A change that was
// being appended when the process died is no fault, and is left out.
func readFrames(file io.Reader, load func(section byte, chunk []byte) error) error {
	r := bufio.NewReader(file)
	if line, _ := r.ReadSlice('\n'); string(line) != header {
		if strings.HasPrefix(string(line), magic) && strings.HasSuffix(string(line), "\n") {
			return fmt.Errorf("%w: %.40q", errOtherVersion, strings.TrimSpace(string(line)))
		}
		return fmt.Errorf("%w: it does not begin as a state file does", errDamaged)
	}
	var buffer []byte
	for inSnapshot := true; ; {
		section, chunk, err := readFrame(r, &buffer)
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			if inSnapshot {
				return fmt.Errorf("%w: it is cut short", errDamaged)
			}
			return nil
		case err != nil:
			return err
		case section == endOfSnapshot:
			inSnapshot = false
		default:
			if err := load(section, chunk); err != nil {
				return fmt.Errorf("%w: %w", errDamaged, err)
			}
		}
	}
}

func readFrame(r io.Reader, buffer *[]byte) (section byte, chunk []byte, err error) {
	var head [5]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, nil, err
	}
	length := binary.LittleEndian.Uint32(head[1:])
	if length > maxChunkBytes {
		return 0, nil, fmt.Errorf("%w: a length is impossible", errDamaged)
	}
	*buffer = append((*buffer)[:0], make([]byte, length+crc32.Size)...)
	if _, err := io.ReadFull(r, *buffer); err != nil {
		return 0, nil, err
	}
	chunk = (*buffer)[:length]
	if checksum(head[:], chunk) != binary.LittleEndian.Uint32((*buffer)[length:]) {
		return 0, nil, fmt.Errorf("%w: a checksum is wrong", errDamaged)
	}
	return head[0], chunk, nil
}

// Decoder reads the numbers that a section has appended to a chunk with package
// binary. After a fault it returns zeros, and Err says so.
type Decoder struct {
	rest  []byte
	fault bool
}

// NewDecoder returns a Decoder at the start of chunk.
func NewDecoder(chunk []byte) *Decoder { return &Decoder{rest: chunk} }

// More reports whether there is more to read.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Uint64 reads eight little-endian bytes.
func (d *Decoder) Uint64() (n uint64) {
	if len(d.rest) < 8 {
		d.Fail()
		return 0
	}
	n, d.rest = binary.LittleEndian.Uint64(d.rest), d.rest[8:]
	return n
}

// Int reads an unsigned varint that fits an int.
func (d *Decoder) Int() int { return int(d.varint(math.MaxInt)) }

// Int64 reads an unsigned varint that fits an int64, such as a time or a duration.
func (d *Decoder) Int64() int64 { return d.varint(math.MaxInt64) }

func (d *Decoder) varint(most uint64) int64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > most {
		d.Fail()
		return 0
	}
	d.rest = d.rest[size:]
	return int64(n)
}

// Fail notes that a value makes no sense.
func (d *Decoder) Fail() { d.rest, d.fault = nil, true }

// Err is nil unless there has been a fault.
func (d *Decoder) Err() error {
	if d.fault {
		return errors.New("a record makes no sense")
	}
	return nil
}
