"""What stdin, Kafka and backtests share on a record's way to the monitor."""
