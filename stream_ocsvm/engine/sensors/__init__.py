"""The compiled part of the view "modes"."""
