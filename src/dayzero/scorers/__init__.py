"""The scorers. `base` says what one is, `registry` finds one by name, and `fitting` fits it."""
