"""How state is stored, and how older formats are brought up to date."""
