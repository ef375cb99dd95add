"""Content-based scorers, which use no ratings."""
