"""Teams: entries that are worked out from the entries of another leaderboard."""
