"""The machine that a broker runs on, real or simulated."""
