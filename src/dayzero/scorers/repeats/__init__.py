"""Predicting repeat purchases, for lists that let the items of a history come back."""
