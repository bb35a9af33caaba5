"""Offline work on log files: checking, repairing, printing and importing them."""
