"""What tests do to the brokers of this process. It runs on their event loop."""
