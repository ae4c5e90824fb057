"""The handlers of the calls that a node serves."""
