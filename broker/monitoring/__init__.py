"""Counts what the brokers of a process do. Nothing here runs unless the console is on."""
