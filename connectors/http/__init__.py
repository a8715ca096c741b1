"""What a running process shows over HTTP: metrics, probes and open incidents."""
