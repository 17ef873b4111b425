"""One query to hits."""
