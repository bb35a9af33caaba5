"""Segmented logs in Kafka's file layout."""
