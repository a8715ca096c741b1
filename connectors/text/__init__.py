"""Words for people: log messages and readable alerts."""
