"""klamm produce and klamm consume, and the forms in which they read and print records."""
