"""Readers: `formats` turns bytes into Arrow columns, and `schemas` interprets those columns."""
