"""Which scores alert, and which records are kept out of the model."""
