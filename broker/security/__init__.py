"""TLS, logins, ACLs and quotas. A plaintext broker imports only what it needs of them."""
