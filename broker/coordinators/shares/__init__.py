"""Share groups (KIP-932): which records are in flight, and the stored state of that.

Membership is the group coordinator's, in `groups/share/`.
"""
