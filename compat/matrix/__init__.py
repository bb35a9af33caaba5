"""The client matrix: one set of scenarios, run by many clients."""
