"""The endpoints. Each module has a `create_router` for one resource."""
