"""What the models see of a stream's past: its time context."""
