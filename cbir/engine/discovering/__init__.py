"""The collection against itself: copies and pairs."""
