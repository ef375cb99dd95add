"""Process-level services: parallelism, progress, atomic files, options and text output."""
