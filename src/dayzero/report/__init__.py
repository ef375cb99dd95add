"""The report: its charts, its examples and the page."""
