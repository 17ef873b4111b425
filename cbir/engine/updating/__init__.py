"""Folders and entries to commits; check and repair."""
