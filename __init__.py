"""Klamm: a broker that speaks Apache Kafka's wire protocol."""
