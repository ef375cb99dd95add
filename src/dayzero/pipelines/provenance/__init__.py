"""The Kedro datasets, and the recording and skipping of nodes, on top of `dayzero.lineage`.

Catalogs name the classes of `datasets` and `sources` by their dotted paths, so those never move.
"""
