"""Telling copies of one picture from other views of the same thing, and how a copy was changed."""
