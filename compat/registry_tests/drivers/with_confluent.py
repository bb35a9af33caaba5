"""The serializers of confluent-kafka for Python. See test_serializers.py."""

import base64
import json
import sys
from pathlib import Path

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

client = SchemaRegistryClient({"url": sys.argv[1]})


def generated_class():
    """What protoc makes of customer.proto."""

    def file(message, second_field, **more):
        first = "name" if more else "street"
        fields = [{"name": first, "number": 1, "type": "TYPE_STRING"}, second_field]
        listed = [each | {"label": "LABEL_OPTIONAL"} for each in fields]
        name, messages = f"{message.lower()}.proto", [{"name": message, "field": listed}]
        return FileDescriptorProto(
            name=name, package="shop", syntax="proto3", message_type=messages, **more
        )

    pool = descriptor_pool.Default()
    number = {"name": "number", "number": 2, "type": "TYPE_INT32"}
    home = {"name": "home", "number": 2, "type": "TYPE_MESSAGE", "type_name": ".shop.Address"}
    for each in (file("Address", number), file("Customer", home, dependency=["address.proto"])):
        pool.AddSerializedFile(each.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Customer"))


Customer = generated_class()


def write(job, context):
    if job["type"] == "PROTOBUF":  # This serializer registers the imports by itself.
        return ProtobufSerializer(Customer, client)(Customer(**job["value"]), context)

    def schema(name, *references):
        text = Path(sys.argv[2], name + job["extension"]).read_text()
        return Schema(text, job["type"], list(references))

    subject = f"address{job['extension']}"
    version = client.register_schema_full_response(subject, schema("address")).version
    customer = schema("customer", SchemaReference(job["reference"], subject, version))
    if job["type"] == "AVRO":
        return AvroSerializer(client, customer)(job["value"], context)
    return JSONSerializer(customer, client)(job["value"], context)


def read(job, context):
    record = base64.b64decode(job["record"])
    if job["type"] == "PROTOBUF":
        reader = ProtobufDeserializer(Customer, schema_registry_client=client)
        return json_format.MessageToDict(reader(record, context))
    if job["type"] == "AVRO":
        return AvroDeserializer(client)(record, context)
    return JSONDeserializer(None, schema_registry_client=client)(record, context)


def do(job):
    context = SerializationContext(job["topic"], MessageField.VALUE)
    return read(job, context) if "record" in job else base64.b64encode(write(job, context)).decode()


print(json.dumps(list(map(do, json.load(sys.stdin)))))
