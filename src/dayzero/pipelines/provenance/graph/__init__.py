"""Kedro-Viz's graph of a run: the static export, and the additions to its live server."""
