"""Merging one player into another, who may be in another partition."""
