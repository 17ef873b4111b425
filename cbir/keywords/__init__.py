"""Automatic image annotation from a picture's regions (Barnard et al. 2003), and reading users' tags and tables."""
