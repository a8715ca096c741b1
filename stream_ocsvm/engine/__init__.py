"""The compiled hot path. Nothing here is public; `arrival.py` is the place to start reading."""
