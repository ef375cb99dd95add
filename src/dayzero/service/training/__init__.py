"""The model that a replica serves: its first fit, its refits and its cache file."""
