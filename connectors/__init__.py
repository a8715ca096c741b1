"""The edges of stream-ocsvm: record formats, the command line, Kafka and reports."""
