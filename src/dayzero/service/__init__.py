"""The live service: a store of items and events, a model that follows it, and HTTP."""
