package python

import (
	"io"
	"iter"
	"strings"

	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

const (
	maxItems       = 1 << 20
	maxStringBytes = 1024
	// maxWork bounds the items that one Objects yields, whatever cycles the data has.
	maxWork = 1 << 23
)

// Object is the address of a Python object. The zero Object is absent.
type Object uint64

// Objects reads objects. The process runs meanwhile, so anything may turn out not to be what it
// was: then the answer is empty. It remembers types, and so serves for one short reading.
type Objects struct {
	*Interpreter
	memory io.ReaderAt
	types  map[Object]remote.Bytes
	// keys holds the text of dicts' keys, which instances of a class share.
	keys map[Object]string
	work int
}

// Objects returns a reader of the interpreter's objects.
func (i *Interpreter) Objects(memory io.ReaderAt) *Objects {
	return &Objects{Interpreter: i, memory: memory, types: map[Object]remote.Bytes{}, keys: map[Object]string{}}
}

// Exhausted reports whether reading was cut short.
func (o *Objects) Exhausted() bool { return o.work >= maxWork }

func (o *Objects) word(object Object, offset int) uint64 {
	return remote.Word(o.memory, uint64(object)+uint64(offset))
}

// TypeOf returns an object's type.
func (o *Objects) TypeOf(object Object) Object { return Object(o.word(object, objectType)) }

func (o *Objects) typeFields(class Object) remote.Bytes {
	const maxTypes = 1 << 14
	fields, known := o.types[class]
	if !known {
		fields = remote.Read(o.memory, uint64(class), o.typeMRO+8)
		if len(o.types) < maxTypes {
			o.types[class] = fields
		}
	}
	return fields
}

func (o *Objects) flags(object Object) uint64 {
	return o.typeFields(o.TypeOf(object)).Word(o.typeFlags)
}

// isDict reports whether object is a dict, or of a subclass.
func (o *Objects) isDict(object Object) bool { return o.flags(object)&dictFlag != 0 }

// String returns the value of a short str, or "".
func (o *Objects) String(object Object) string {
	length := o.word(object, objectSize)
	if o.flags(object)&stringFlag == 0 || length > maxStringBytes {
		return ""
	}
	return o.decodeString(remote.Read(o.memory, uint64(object), o.compactBytes+4*int(length)))
}

// decodeString takes a copy of a str, and returns as much of its text as the copy holds.
func (l *layout) decodeString(object remote.Bytes) string {
	const compact, ascii = 1 << 5, 1 << 6
	state := object.Uint32(l.stringState)
	width, start := int(state>>2&7), l.compactBytes
	if state&ascii != 0 {
		start = l.asciiBytes
	}
	if state&compact == 0 || width == 0 || width > 4 || len(object) < start {
		return ""
	}
	length := int(min(object.Word(objectSize), uint64((len(object)-start)/width)))
	var text strings.Builder
	for at := start; at < start+length*width; at += width {
		var character rune
		for i, b := range object[at : at+width] {
			character |= rune(b) << (8 * i)
		}
		text.WriteRune(character)
	}
	return text.String()
}

// Int returns the value of an int or bool that is not negative and is below 2^60.
func (o *Objects) Int(object Object) (uint64, bool) {
	const digitBits, negative = 30, 2
	fields := remote.Read(o.memory, uint64(object), 32)
	digits := fields.Word(objectSize)
	if o.flags(object)&intFlag == 0 || o.Minor >= 12 && digits&negative != 0 {
		return 0, false
	}
	if o.Minor >= 12 {
		digits >>= 3
	}
	var value uint64
	for i := range min(digits, 2) {
		value |= uint64(fields.Uint32(24+4*int(i))) << (digitBits * i)
	}
	return value, digits <= 2
}

// Items returns what a list or tuple holds.
func (o *Objects) Items(object Object) []Object {
	var start uint64
	switch flags := o.flags(object); {
	case flags&listFlag != 0:
		start = o.word(object, o.listItems)
	case flags&tupleFlag != 0:
		start = uint64(object) + uint64(o.tupleItems)
	default:
		return nil
	}
	data := o.array(start, o.word(object, objectSize), 8)
	items := make([]Object, len(data)/8)
	for i := range items {
		items[i] = Object(data.Word(8 * i))
	}
	return items
}

func (o *Objects) array(start, count uint64, stride int) remote.Bytes {
	if count > maxItems || o.Exhausted() {
		return nil
	}
	o.work += int(count) + 1
	return remote.Read(o.memory, start, int(count)*stride)
}

// Entries yields a dict's values, each with its key if that is a str.
func (o *Objects) Entries(dict Object) iter.Seq2[string, Object] {
	if !o.isDict(dict) {
		return o.entries(0, 0)
	}
	return o.entries(o.word(dict, o.dictKeys), o.word(dict, o.dictValues))
}

// entries takes the values from beside the keys, unless they are kept apart.
func (o *Objects) entries(keys, values uint64) iter.Seq2[string, Object] {
	return func(yield func(string, Object) bool) {
		header := remote.Read(o.memory, keys, o.keysIndices)
		if len(header) < o.keysIndices {
			return
		}
		indexBytes, stride := o.tableShape(header)
		count := header.Word(o.keysCount)
		if values != 0 && o.inlineValuesFlag != 0 {
			capacity := uint8(remote.Word(o.memory, values))
			count = min(count, uint64(capacity))
		}
		table := o.array(keys+uint64(o.keysIndices)+indexBytes, count, stride)
		var apart remote.Bytes
		if values != 0 {
			apart = o.array(values+uint64(o.valuesItems), count, 8)
		}
		for i := range len(table) / stride {
			end := (i + 1) * stride
			value := table.Word(end - 8)
			if values != 0 {
				value = apart.Word(8 * i)
			}
			if value != 0 && !yield(o.key(Object(table.Word(end-16))), Object(value)) {
				return
			}
		}
	}
}

func (o *Objects) key(object Object) string {
	const maxKeys = 1 << 12
	text, known := o.keys[object]
	if !known {
		if len(o.keys) == maxKeys {
			clear(o.keys)
		}
		text = o.String(object)
		o.keys[object] = text
	}
	return text
}

// tableShape returns the size of a dict's index and of each entry, which ends with key and value.
func (o *Objects) tableShape(header remote.Bytes) (indexBytes uint64, stride int) {
	if o.keysKind == 0 {
		switch slots := header.Word(8); {
		case slots <= 0xff:
			return slots, 24
		case slots <= 0xffff:
			return 2 * slots, 24
		default:
			return 4 * slots, 24
		}
	}
	const anyKeys = 0
	if header[o.keysKind] == anyKeys {
		return 1 << header[o.keysLog2IndexBytes], 24
	}
	return 1 << header[o.keysLog2IndexBytes], 16
}

// Attributes yields what an instance's __dict__ has, or would have if it were made.
func (o *Objects) Attributes(object Object) iter.Seq2[string, Object] {
	const managedDict, managedValues = -24, -32
	class := o.TypeOf(object)
	fields := o.typeFields(class)
	flags := fields.Word(o.typeFlags)
	if flags&o.managedDictFlag == 0 {
		if offset := int(fields.Word(o.typeDictOffset)); offset > 0 {
			return o.Entries(Object(o.word(object, offset)))
		}
		return o.entries(0, 0)
	}
	dict, values := o.word(object, managedDict), uint64(0)
	switch {
	case o.Minor == 11:
		values = o.word(object, managedValues)
	case o.Minor == 12 && dict&1 != 0:
		values = dict + 1
	case dict == 0 && flags&o.inlineValuesFlag != 0:
		values = uint64(object) + fields.Word(o.typeBasicSize)
	}
	if values == 0 {
		return o.Entries(Object(dict))
	}
	return o.entries(o.word(class, o.heapTypeKeys), values)
}

// Attribute follows a chain of instance attributes.
func (o *Objects) Attribute(object Object, names ...string) Object {
	for _, name := range names {
		object = lookUp(o.Attributes(object), name)
	}
	return object
}

// Entry returns a dict's value for a str key.
func (o *Objects) Entry(dict Object, key string) Object { return lookUp(o.Entries(dict), key) }

func lookUp(entries iter.Seq2[string, Object], wanted string) Object {
	for name, value := range entries {
		if name == wanted {
			return value
		}
	}
	return 0
}
