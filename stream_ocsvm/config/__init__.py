"""Parameters and settings: their ranges, defaults and spellings."""
