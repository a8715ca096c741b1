"""Where lines and pages go."""
