"""The commands that show and change a running cluster. Their logic is in `client/`."""
