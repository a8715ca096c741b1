"""HTTP in both directions: the client for every outside service, and the server of metrics and probes."""
