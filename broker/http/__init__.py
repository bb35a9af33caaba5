"""What everything that speaks HTTP shares: the port, host checks and logins."""
