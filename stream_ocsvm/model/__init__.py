"""The estimators, and the Python side of the engine."""
