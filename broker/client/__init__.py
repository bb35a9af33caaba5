"""A cluster as a client sees it, over the wire protocol: ours, or Apache Kafka's."""
