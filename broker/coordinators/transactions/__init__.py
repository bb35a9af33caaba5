"""Transactions, in the original protocol (KIP-98) and in the second (KIP-890)."""
