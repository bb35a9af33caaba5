"""What the commands that use a schema registry have in common."""
