"""Decisions about topics, placement and leaders."""
