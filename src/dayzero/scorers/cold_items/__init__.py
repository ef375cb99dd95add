"""Ordering the items that have no events, by what the events of the other items teach."""
