"""Leaderboards' definitions, the life cycle of their periods, access tokens and imports."""
