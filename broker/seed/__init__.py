"""The seed: one file that describes topics, records, schemas, groups, users, ACLs and quotas."""
