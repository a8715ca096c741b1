"""An operator's answers to a running monitor, and the socket that carries them to watch."""
