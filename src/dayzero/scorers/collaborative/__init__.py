"""Collaborative scorers, which learn from ratings alone."""
