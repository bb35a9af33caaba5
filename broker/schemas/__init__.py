"""The schema registry over HTTP. Its state and its rules are in `coordinators/schemas/`."""
