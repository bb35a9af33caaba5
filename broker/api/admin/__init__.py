"""Changing and describing topics, settings, leaders and features."""
