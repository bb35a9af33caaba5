"""Brokers inside a test's process. The pytest plugin loads this file, so it imports nothing."""
