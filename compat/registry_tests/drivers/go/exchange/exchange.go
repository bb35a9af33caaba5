// Package exchange is the command line that the Go drivers share. See test_serializers.py.
package exchange

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"
)

type Address struct {
	Street string `json:"street" avro:"street"`
	Number int    `json:"number" avro:"number"`
}

type Customer struct {
	Name string  `json:"name" avro:"name"`
	Home Address `json:"home" avro:"home"`
}

// A Job has a Value to write, or a Record to read.
type Job struct {
	Type, Topic, Extension, Reference string
	Value                             json.RawMessage
	Record                            []byte
}

func Must[T any](value T, err error) T {
	Check(err)
	return value
}

func Check(err error) {
	if err != nil {
		panic(err)
	}
}

func (job Job) Schema(name string) string {
	return string(Must(os.ReadFile(filepath.Join(os.Args[2], name+job.Extension))))
}

// FirstMessage compiles customer.proto and what it imports.
func FirstMessage(customer, address string) protoreflect.MessageDescriptor {
	texts := map[string]string{"customer.proto": customer, "address.proto": address}
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(texts)}
	compiler := protocompile.Compiler{Resolver: sources}
	return Must(compiler.Compile(context.Background(), "customer.proto"))[0].Messages().Get(0)
}

func Run(write func(Job) []byte, read func(Job) json.RawMessage) {
	var jobs []Job
	Check(json.NewDecoder(os.Stdin).Decode(&jobs))
	var results []any
	for _, job := range jobs {
		if job.Record == nil {
			results = append(results, write(job))
		} else {
			results = append(results, read(job))
		}
	}
	Check(json.NewEncoder(os.Stdout).Encode(results))
}
