"""Replicas: a partition's log on this broker, as its leader or as a follower."""
