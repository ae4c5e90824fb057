"""Administrative calls that no feature folder owns. Callers make each through `Perform`."""
