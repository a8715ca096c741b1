"""What compiled code stands on: the compiler, blocks of named fields, and vector arithmetic."""
