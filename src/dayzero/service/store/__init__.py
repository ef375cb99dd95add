"""The database that holds the items, events and erasures that the service has acknowledged."""
