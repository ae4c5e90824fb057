"""Keeping the copies of a partition alike: the rules, and the shells that follow them."""
