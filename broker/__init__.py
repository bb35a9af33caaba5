"""The server: everything that turns logs and messages into a cluster."""
