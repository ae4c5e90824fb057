"""Bands: ranges of keys that follow the feeds and answer Count at a cut."""
