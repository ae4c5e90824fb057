"""Moderators' and operators' calls, which the nodes carry out."""
