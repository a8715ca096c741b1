"""Replays history through the monitor, grades the alerts against labels, and draws a report."""
