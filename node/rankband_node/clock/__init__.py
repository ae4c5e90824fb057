"""A node's time, which a wrong wall clock does not move. docs/operating/time.md gives the rules."""
