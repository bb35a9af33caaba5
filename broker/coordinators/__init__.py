"""State machines that keep their state in internal topics."""
