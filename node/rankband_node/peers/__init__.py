"""The links between nodes: plain frames on TCP, and what nodes call on each other."""
