"""What belongs to one player: a profile, a move, and being hidden while inactive."""
