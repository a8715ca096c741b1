"""Features of each field's recent past."""
