"""Conversions of what earlier releases stored. They run on load, and work on plain data only."""
