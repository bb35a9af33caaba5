"""A sample service with planted bugs, and the proof that chaos finds them."""
