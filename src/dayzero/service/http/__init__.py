"""The HTTP interface: endpoints, request schemas and middleware."""
