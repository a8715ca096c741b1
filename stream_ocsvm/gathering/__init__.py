"""Makes the rows that the detectors judge: one for each record, or one for many, such as a window."""
