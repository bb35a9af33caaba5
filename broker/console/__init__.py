"""The web console, /metrics and the JSON API. Only `port` and `timing` load before the start."""
