"""Logins, users, ACLs and quotas."""
