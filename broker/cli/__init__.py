"""The klamm command."""
