"""Language models. Only this package imports torch, and only in the modules that run a model."""

import os

# torch then allocates transparent huge pages, which reduces TLB misses on the weights.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
