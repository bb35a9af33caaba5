"""Reading logs: Fetch, and questions about offsets."""
