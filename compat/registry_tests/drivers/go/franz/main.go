// franz-go's registry client. It has no codecs, so these work from the text that the registry gives.
package main

import (
	"context"
	. "driver/exchange"
	"encoding/json"
	"os"

	"github.com/hamba/avro/v2"
	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"strings"
)

var (
	client = Must(sr.NewClient(sr.URLs(os.Args[1])))
	ctx    = context.Background()
	header sr.ConfluentHeader
)

// The texts of a schema and of its reference, if it has one.
func textsOf(id int) (customer, address string) {
	schema := Must(client.SchemaByID(ctx, id))
	for _, reference := range schema.References {
		address = Must(client.SchemaByVersion(ctx, reference.Subject, reference.Version)).Schema.Schema
	}
	return schema.Schema, address
}

func avroSchema(customer, address string) avro.Schema {
	names := &avro.SchemaCache{}
	if address != "" {
		Must(avro.ParseWithCache(address, "", names))
	}
	return Must(avro.ParseWithCache(customer, "", names))
}

func validate(job Job, customer, address string, data []byte) []byte {
	compiler := jsonschema.NewCompiler()
	Check(compiler.AddResource(job.Reference, strings.NewReader(address)))
	Check(compiler.AddResource("urn:shop:customer", strings.NewReader(customer)))
	var value any
	Check(json.Unmarshal(data, &value))
	Check(Must(compiler.Compile("urn:shop:customer")).Validate(value))
	return data
}

func write(job Job) []byte {
	var kind sr.SchemaType
	Check(kind.UnmarshalText([]byte(job.Type)))
	target := Must(client.CreateSchema(ctx, "address"+job.Extension, sr.Schema{Schema: job.Schema("address"), Type: kind}))
	references := []sr.SchemaReference{{Name: job.Reference, Subject: target.Subject, Version: target.Version}}
	schema := sr.Schema{Schema: job.Schema("customer"), Type: kind, References: references}
	id := Must(client.CreateSchema(ctx, job.Topic+"-value", schema)).ID
	customer, address := textsOf(id)
	var index []int
	var payload []byte
	switch job.Type {
	case "PROTOBUF":
		message := dynamicpb.NewMessage(FirstMessage(customer, address))
		Check(protojson.Unmarshal(job.Value, message))
		index, payload = []int{0}, Must(proto.Marshal(message))
	case "AVRO":
		var value Customer
		Check(json.Unmarshal(job.Value, &value))
		payload = Must(avro.Marshal(avroSchema(customer, address), value))
	default:
		payload = validate(job, customer, address, job.Value)
	}
	return append(Must(header.AppendEncode(nil, id, index)), payload...)
}

func read(job Job) json.RawMessage {
	id, payload, err := header.DecodeID(job.Record)
	Check(err)
	customer, address := textsOf(id)
	switch job.Type {
	case "PROTOBUF":
		_, payload, err = header.DecodeIndex(payload, 1)
		Check(err)
		message := dynamicpb.NewMessage(FirstMessage(customer, address))
		Check(proto.Unmarshal(payload, message))
		return Must(protojson.Marshal(message))
	case "AVRO":
		var value Customer
		Check(avro.Unmarshal(avroSchema(customer, address), payload, &value))
		return Must(json.Marshal(value))
	default:
		return validate(job, customer, address, payload)
	}
}

func main() { Run(write, read) }
