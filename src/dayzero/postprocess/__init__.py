"""The steps that adjust ranked lists, one in each file.

A step has the signature `(source, ..., k) -> RankedItems`. It calls `source`, the steps before it,
for as long a list as it needs, and `engine.ranking` chains the steps. A step that changes every
item's score, as `fame` does, wraps the model instead.
"""
