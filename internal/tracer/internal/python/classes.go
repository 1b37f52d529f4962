package python

import "github.com/llmtrace/llmtrace/internal/tracer/internal/remote"

// Class is a class found in memory. Two that are equal are the same class, even across readings.
type Class struct {
	Object
	name, mro uint64
}

// ParseClass reports whether data, copied from address, begins a live class. A class holds its own
// table of numeric methods, and so points into itself.
func (i *Interpreter) ParseClass(address uint64, data remote.Bytes) (Class, bool) {
	if data.Word(i.typeAsNumber) != address+uint64(i.heapTypeNumber) {
		return Class{}, false
	}
	class := Class{Object(address), data.Word(i.typeName), data.Word(i.typeMRO)}
	return class, data.Word(i.typeFlags)&heapTypeFlag != 0 && class.mro != 0
}

// ClassMark says that a class holds, field bytes in, its own address plus distance.
func (i *Interpreter) ClassMark() (field int, distance uint64) {
	return i.typeAsNumber, uint64(i.heapTypeNumber)
}

// Ancestors returns a class and all that it inherits from.
func (o *Objects) Ancestors(class Class) []Object {
	if all := o.Items(Object(class.mro)); len(all) > 0 && all[0] == class.Object {
		return all
	}
	return nil
}

// ClassName returns a class's own name.
func (o *Objects) ClassName(class Object) string {
	return remote.CString(o.memory, o.word(class, o.typeName), 96)
}

// ClassModule returns the name of the module that defined a class.
func (o *Objects) ClassModule(class Object) string {
	return o.String(o.ClassAttribute(class, "__module__"))
}

// ClassAttribute returns what a class itself defines under a name.
func (o *Objects) ClassAttribute(class Object, name string) Object {
	return o.Entry(Object(o.word(class, o.typeDict)), name)
}

// ClassOf returns the class that data would be an instance of, if it begins like a live object.
func ClassOf(data remote.Bytes) (Object, bool) {
	const maxReferences = 1 << 20
	// 3.14 keeps flags in the top two bytes.
	references := data.Word(0) << 16 >> 16
	return Object(data.Word(objectType)), references-1 < maxReferences
}

// tracked reports whether the garbage collector's links precede an object. It tells an instance
// from a count that happens to be followed by a class, as in a tuple.
func (o *Objects) tracked(object Object) bool {
	const linkBytes, flagBits, collecting = 16, 3, 2
	self := uint64(object) - linkBytes
	next, previous := o.word(object, -linkBytes)&^flagBits, o.word(object, -8)
	if previous&collecting != 0 {
		// A collection has borrowed the backward links.
		return remote.Word(o.memory, next) != 0
	}
	return remote.Word(o.memory, next+8)&^flagBits == self || remote.Word(o.memory, previous&^flagBits)&^flagBits == self
}
