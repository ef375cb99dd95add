"""Stored data: the archive format, serialization, migrations and the disk cache."""
