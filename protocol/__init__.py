"""Kafka's wire protocol and record format, free of I/O."""
