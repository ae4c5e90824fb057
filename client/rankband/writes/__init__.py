"""Submits, and their delivery to each player's partition."""
