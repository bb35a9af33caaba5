"""Starts Klamm, Apache Kafka and other people's programs for the tests and benchmarks."""
