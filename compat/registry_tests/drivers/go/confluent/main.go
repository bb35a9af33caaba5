// The serializers of confluent-kafka-go.
package main

import (
	. "driver/exchange"
	"encoding/json"
	"os"

	registry "github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/avrov2"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/jsonschema"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/protobuf"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/dynamicpb"
)

var client = Must(registry.NewClient(registry.NewConfig(os.Args[1])))

func newMessage(job Job) *dynamicpb.Message {
	return dynamicpb.NewMessage(FirstMessage(job.Schema("customer"), job.Schema("address")))
}

func write(job Job) []byte {
	if job.Type == "PROTOBUF" { // This serializer registers the imports by itself.
		message := newMessage(job)
		Check(protojson.Unmarshal(job.Value, message))
		serializer := Must(protobuf.NewSerializer(client, serde.ValueSerde, protobuf.NewSerializerConfig()))
		return Must(serializer.Serialize(job.Topic, message))
	}
	subject := "address" + job.Extension
	address := registry.SchemaInfo{Schema: job.Schema("address"), SchemaType: job.Type}
	Must(client.Register(subject, address, false))
	version := Must(client.GetVersion(subject, address, false))
	references := []registry.Reference{{Name: job.Reference, Subject: subject, Version: version}}
	info := registry.SchemaInfo{Schema: job.Schema("customer"), SchemaType: job.Type, References: references}
	Must(client.Register(job.Topic+"-value", info, false))
	var customer Customer
	Check(json.Unmarshal(job.Value, &customer))
	if job.Type == "AVRO" {
		config := avrov2.NewSerializerConfig()
		config.AutoRegisterSchemas, config.UseLatestVersion = false, true
		return Must(Must(avrov2.NewSerializer(client, serde.ValueSerde, config)).Serialize(job.Topic, &customer))
	}
	config := jsonschema.NewSerializerConfig()
	config.AutoRegisterSchemas, config.UseLatestVersion, config.EnableValidation = false, true, true
	return Must(Must(jsonschema.NewSerializer(client, serde.ValueSerde, config)).Serialize(job.Topic, &customer))
}

func read(job Job) json.RawMessage {
	var customer Customer
	switch job.Type {
	case "PROTOBUF":
		message := newMessage(job)
		reader := Must(protobuf.NewDeserializer(client, serde.ValueSerde, protobuf.NewDeserializerConfig()))
		Check(reader.DeserializeInto(job.Topic, job.Record, message))
		return Must(protojson.Marshal(message))
	case "AVRO":
		reader := Must(avrov2.NewDeserializer(client, serde.ValueSerde, avrov2.NewDeserializerConfig()))
		Check(reader.DeserializeInto(job.Topic, job.Record, &customer))
	default:
		config := jsonschema.NewDeserializerConfig()
		config.EnableValidation = true
		reader := Must(jsonschema.NewDeserializer(client, serde.ValueSerde, config))
		Check(reader.DeserializeInto(job.Topic, job.Record, &customer))
	}
	return Must(json.Marshal(customer))
}

func main() { Run(write, read) }
