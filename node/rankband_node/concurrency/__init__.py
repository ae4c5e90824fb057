"""Threads, timers and bounds on work. Nothing here knows of leaderboards."""
