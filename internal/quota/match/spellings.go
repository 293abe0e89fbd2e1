package match

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// Spellings holds the names under which a service may look up a resource. Express
// and ASP.NET ignore letter case, servlet containers drop ;parameters, and some
// routers decode escapes or resolve dot segments where others do not.
//
// It is reused, and keeps copies of the names. The zero Spellings has none.
type Spellings struct {
	text  []byte
	names []spelling
}

type spelling struct {
	from, to int
	// canonical marks a path that has been through all of those steps.
	canonical bool
}

func isPath(name string) bool { return name != "" && name[0] == '/' }

// HasOneSpelling reports that a call needs no Spellings, as most do not.
func HasOneSpelling(resource string, aliases []string) bool {
	return len(aliases) == 0 && (!isPath(resource) || isCanonical(resource))
}

// isCanonical may say no of a path that is. It tests eight bytes at a time.
func isCanonical(path string) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	if len(path) < 8 {
		word := uint64('a' * ones)
		for i := len(path) - 1; i >= 0; i-- {
			word = word<<8 | uint64(path[i])
		}
		return len(path) == 1 || path[len(path)-1] != '/' && unusualBytes(word)&highs == 0
	}
	// The words overlap, so that every two neighbouring bytes are in one.
	found := unusualBytes(wordAt(path[len(path)-8:]))
	for rest := path; len(rest) > 8; rest = rest[7:] {
		found |= unusualBytes(wordAt(rest))
	}
	return found&highs == 0 && path[len(path)-1] != '/'
}

func wordAt(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 | uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// unusualBytes sets the high bit of some byte if word has a byte that is not ASCII,
// one from ; to Z, a %, or a slash before a slash or a dot.
func unusualBytes(word uint64) uint64 {
	const ones = 0x0101010101010101
	// Subtracting 1 from each byte borrows only from one that is 0.
	percent, slashes := word^('%'*ones), (word^('/'*ones))|((word>>8|ones)^('/'*ones))
	return word | (word+(0x80-';')*ones)&^(word+(0x7f-'Z')*ones) | (percent-ones)&^percent | (slashes-ones)&^slashes
}

// Read replaces s with the spellings of a resource and its aliases. Only an alias
// is decoded: the resource has been, and a second time would make it another path.
func (s *Spellings) Read(resource string, aliases []string) {
	s.text, s.names = s.text[:0], s.names[:0]
	s.add(resource, false)
	for _, alias := range aliases {
		s.add(alias, true)
	}
}

func (s *Spellings) add(name string, decode bool) {
	if !isPath(name) {
		s.keep(append(s.text, name...), false)
		return
	}
	path := s.keep(appendLower(s.text, name), false)
	if decode && strings.IndexByte(path, '%') >= 0 {
		// A servlet container drops the parameters first, and so a %2F in them.
		path = s.keep(appendWithoutParameters(s.text, path, ";"), false)
		path = s.keep(appendLower(s.text, s.keep(AppendUnescaped(s.text, path), false)), false)
	}
	for _, start := range [...]string{";", "%3b"} {
		if strings.Contains(path, start) {
			path = s.keep(appendWithoutParameters(s.text, path, start), false)
		}
	}
	inDirectory := strings.HasSuffix(path, "/") || strings.HasSuffix(path, "/.") || strings.HasSuffix(path, "/..")
	if isCanonical(path) {
		s.keep(append(s.text, path...), true)
	} else if path = s.keep(appendClean(s.text, path), true); inDirectory && path != "/" {
		s.keep(append(append(s.text, path...), '/'), false)
	}
}

// keep takes s.text with a name appended, and returns the name. It lists each name once.
func (s *Spellings) keep(text []byte, canonical bool) string {
	added := spelling{len(s.text), len(text), canonical}
	for i, known := range s.names {
		if bytes.Equal(text[known.from:known.to], text[added.from:]) {
			s.text, s.names[i].canonical = text[:added.from], known.canonical || canonical
			return s.name(known)
		}
	}
	s.text, s.names = text, append(s.names, added)
	return s.name(added)
}

func (s *Spellings) name(at spelling) string {
	return unsafe.String(unsafe.SliceData(s.text[at.from:]), at.to-at.from)
}

// AppendCanonical appends the paths that a service may take the call to be for,
// each in its one form. There is seldom more than one. They last until the next Read.
func (s *Spellings) AppendCanonical(paths []string) []string {
	for _, at := range s.names {
		if at.canonical {
			paths = append(paths, s.name(at))
		}
	}
	return paths
}

func appendLower(dst []byte, text string) []byte {
	start := len(dst)
	dst = append(dst, text...)
	lower := dst[start:]
	for i, b := range lower {
		if b >= utf8.RuneSelf {
			return appendLowerRunes(dst[:start+i], text[i:])
		} else if b-'A' <= 'Z'-'A' {
			lower[i] = b + ('a' - 'A')
		}
	}
	return dst
}

func appendLowerRunes(dst []byte, text string) []byte {
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError {
			dst = append(dst, text[:size]...)
		} else {
			// Through upper case, since some letters have two small forms, as σ and ς.
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
		}
		text = text[size:]
	}
	return dst
}

func appendWithoutParameters(dst []byte, path, start string) []byte {
	for segment := range strings.SplitSeq(path[1:], "/") {
		segment, _, _ = strings.Cut(segment, start)
		dst = append(append(dst, '/'), segment...)
	}
	return dst
}

// AppendUnescaped leaves a broken escape as it is and decodes the others, as a
// lenient service does. url.PathUnescape would decode none.
func AppendUnescaped(dst []byte, path string) []byte {
	for at := 0; at < len(path); at++ {
		value := [1]byte{path[at]}
		if path[at] == '%' && at+2 < len(path) {
			size, _ := hex.Decode(value[:], []byte(path[at+1:at+3]))
			at += 2 * size
		}
		dst = append(dst, value[0])
	}
	return dst
}

// appendClean is path.Clean without its allocation.
func appendClean(dst []byte, path string) []byte {
	start := len(dst)
	for segment := range strings.SplitSeq(path, "/") {
		switch segment {
		case "", ".":
		case "..":
			dst = dst[:start+max(bytes.LastIndexByte(dst[start:], '/'), 0)]
		default:
			dst = append(append(dst, '/'), segment...)
		}
	}
	if len(dst) == start {
		dst = append(dst, '/')
	}
	return dst
}
