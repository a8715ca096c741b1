"""From the bytes of a file or a pipe to batches of records."""
