"""Judges the many series of one key together."""
