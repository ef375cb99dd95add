"""The bodies of requests and responses, and their limits."""
