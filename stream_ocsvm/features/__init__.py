"""What a model looks at besides a record's own values."""
