"""Scorers that run a language model for each user."""
