package inbox

import (
	"bufio"
	"bytes"
	"errors"
	"reflect"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
)

// TrackOption changes how [Track] treats a collection.
type TrackOption func(*trackConfig)

type trackConfig struct{ encoding *encoding }

// WithEncoding states the registry and the BSON options by which values become
// documents. Either may be nil for the driver's default. Without this option,
// [Track] uses those of the collection that it is given.
func WithEncoding(registry *bson.Registry, options *options.BSONOptions) TrackOption {
	return func(config *trackConfig) { config.encoding = newEncoding(registry, options) }
}

// encoding converts values exactly as the driver does for one collection.
type encoding struct {
	registry *bson.Registry
	options  options.BSONOptions
	// A new encoder or reader allocates several times what a small document takes.
	encoders, readers sync.Pool
}

func newEncoding(registry *bson.Registry, stated *options.BSONOptions) *encoding {
	e := &encoding{registry: registry}
	if stated != nil {
		e.options = *stated
	}
	return e
}

// encodingOf reads two fields that the driver does not export, and has no other
// way to reveal. Guessing would make a struct mean two documents in one program.
func encodingOf(collection *mongo.Collection) (*encoding, error) {
	fields := reflect.ValueOf(collection).Elem()
	registry, stated := fields.FieldByName("registry"), fields.FieldByName("bsonOpts")
	if !registry.IsValid() || registry.Type() != reflect.TypeFor[*bson.Registry]() ||
		!stated.IsValid() || stated.Type() != reflect.TypeFor[*options.BSONOptions]() {
		return nil, errors.New("this version of the driver hides the collection's registry and BSON options; state them with inbox.WithEncoding")
	}
	return newEncoding((*bson.Registry)(registry.UnsafePointer()), (*options.BSONOptions)(stated.UnsafePointer())), nil
}

type pooledEncoder struct {
	*bson.Encoder
	buffer bytes.Buffer
}

func (e *encoding) naming() codec.Naming {
	if e.options.UseJSONStructTags {
		return codec.DriverJSONNames
	}
	return codec.DriverNames
}

func (e *encoding) encode(value any) (bson.Raw, error) {
	if raw, isRaw := value.([]byte); isRaw {
		value = bson.Raw(raw)
	}
	encoder, pooled := e.encoders.Get().(*pooledEncoder)
	if !pooled {
		encoder = e.newEncoder()
	}
	if err := encoder.Encode(value); err != nil {
		return nil, err // the encoder is in the middle of a document, so it is dropped
	}
	doc := bytes.Clone(encoder.buffer.Bytes())
	encoder.buffer.Reset()
	e.encoders.Put(encoder)
	return doc, nil
}

func (e *encoding) newEncoder() *pooledEncoder {
	encoder := new(pooledEncoder)
	encoder.Encoder = bson.NewEncoder(bson.NewDocumentWriter(&encoder.buffer))
	if e.registry != nil {
		encoder.SetRegistry(e.registry)
	}
	o := &e.options
	when(o.ErrorOnInlineDuplicates, encoder.ErrorOnInlineDuplicates)
	when(o.IntMinSize, encoder.IntMinSize)
	when(o.NilByteSliceAsEmpty, encoder.NilByteSliceAsEmpty)
	when(o.NilMapAsEmpty, encoder.NilMapAsEmpty)
	when(o.NilSliceAsEmpty, encoder.NilSliceAsEmpty)
	when(o.OmitEmpty, encoder.OmitEmpty)
	when(o.OmitZeroStruct, encoder.OmitZeroStruct)
	when(o.StringifyMapKeysWithFmt, encoder.StringifyMapKeysWithFmt)
	when(o.UseJSONStructTags, encoder.UseJSONStructTags)
	return encoder
}

// encodeID converts a value as the driver would in the filter {_id: id}.
func (e *encoding) encodeID(id any) (bson.RawValue, error) {
	doc, err := e.encode(bson.D{{Key: "_id", Value: id}})
	return document.Get(doc, "_id"), err
}

// decode sets the fields of target that doc has, and leaves the others.
func (e *encoding) decode(doc bson.Raw, target any) error {
	reader, pooled := e.readers.Get().(*bufio.Reader)
	if !pooled {
		reader = bufio.NewReader(nil)
	}
	defer e.readers.Put(reader)
	reader.Reset(bytes.NewReader(doc))
	decoder := bson.NewDecoder(bson.NewDocumentReader(reader))
	if e.registry != nil {
		decoder.SetRegistry(e.registry)
	}
	// ZeroMaps and ZeroStructs are left out. They mean nothing to a new value, and would empty one whose key is being filled.
	o := &e.options
	when(o.AllowTruncatingDoubles, decoder.AllowTruncatingDoubles)
	when(o.BinaryAsSlice, decoder.BinaryAsSlice)
	when(o.DefaultDocumentM, decoder.DefaultDocumentM)
	when(o.DefaultDocumentMap, decoder.DefaultDocumentMap)
	when(o.ObjectIDAsHexString, decoder.ObjectIDAsHexString)
	when(o.UseJSONStructTags, decoder.UseJSONStructTags)
	when(o.UseLocalTimeZone, decoder.UseLocalTimeZone)
	return decoder.Decode(target)
}

func when(set bool, apply func()) {
	if set {
		apply()
	}
}
