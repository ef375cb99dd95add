"""Offline evaluation: cases, experiments, ranking metrics and their statistics."""
