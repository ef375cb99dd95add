"""Table schemas: from Arrow columns to catalogues, event logs, histories and comments."""
