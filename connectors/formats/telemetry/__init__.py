"""Formats in which metrics are exchanged. Each series in them is a key of its own."""
