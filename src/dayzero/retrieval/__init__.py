"""Filters, and the retrievers that select each user's candidates under them."""
