"""From raw records to rows of numbers, with their keys and times."""
