"""File formats: from bytes to Arrow columns."""
