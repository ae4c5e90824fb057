"""The store of the map, the election, and the planner that decides every change to the map."""
