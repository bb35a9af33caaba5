"""Apache Avro, by the rules of its Java library, which Confluent's registry uses."""
