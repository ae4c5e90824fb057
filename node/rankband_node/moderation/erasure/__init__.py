"""Erasure: hiding a player at once, and then scrubbing them out of every file."""
