"""The store's format versions, and the conversion of each to the next."""
