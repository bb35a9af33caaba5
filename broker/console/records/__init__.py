"""Browsing, searching, downloading and sending records."""
