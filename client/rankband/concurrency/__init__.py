"""Waiting, batching and forking on an event loop. Nothing here knows of leaderboards."""
