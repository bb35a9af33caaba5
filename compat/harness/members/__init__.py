"""Members of consumer and share groups, as single requests and as real clients."""
