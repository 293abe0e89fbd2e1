package routes

// A class has a bit for each kind of byte that a segment holds.
type class uint8

const (
	digit class = 1 << iota
	hexLetter
	otherLetter
	// idSign is the @ of an e-mail address, or the { of a placeholder.
	idSign

	letter = hexLetter | otherLetter
)

const (
	// maxWordBytes is longer than any word that a person would put in a path.
	maxWordBytes = 64
	// A word may have a few digits, as oauth2 and win2019 do.
	maxWordDigits = 4
	// Hex digits make a hash from the length of a short commit id, and hex letters
	// alone from a length that no word reaches.
	minHashBytes, minLetterHashBytes = 7, 12
	// minTokenBytes is the length from which a segment with digits is taken for a token.
	minTokenBytes, minTokenDigits = 20, 3
)

var classes = func() (table [256]class) {
	for b := range table {
		switch lower := b | 0x20; {
		case b >= '0' && b <= '9':
			table[b] = digit
		case lower >= 'a' && lower <= 'f':
			table[b] = hexLetter
		case lower >= 'g' && lower <= 'z', b >= 0x80:
			table[b] = otherLetter
		case b == '@', b == '{':
			table[b] = idSign
		}
	}
	return table
}()

// cutSegment splits a path at its first slash, and says whether the part before is
// plainly an id: a number, date, UUID, hash, token, e-mail address or placeholder.
func cutSegment(path string) (segment, rest string, isID bool) {
	var all class
	length, digits := 0, 0
	for ; length < len(path) && path[length] != '/'; length++ {
		c := classes[path[length]]
		all |= c
		digits += int(c & digit)
	}
	segment, rest = path[:length], path[min(length+1, len(path)):]
	switch {
	case length > maxWordBytes || all&idSign != 0 || digits > maxWordDigits:
		isID = true
	case all&otherLetter != 0:
		isID = length >= minTokenBytes && digits >= minTokenDigits
	case digits > 0:
		isID = all&letter == 0 || length >= minHashBytes
	default:
		isID = all != 0 && length >= minLetterHashBytes
	}
	return segment, rest, isID
}
