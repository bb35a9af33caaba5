"""Measures Klamm beside Apache Kafka. Each module of `cases` has a `run(bench)`."""
