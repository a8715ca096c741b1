"""Signals that repeat: their stretches and spectra, and the machines that judge those."""
