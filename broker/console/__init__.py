"""The web console, /metrics and the JSON API. Only `port` loads before the start."""
