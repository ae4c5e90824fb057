"""What a node does with each call that reaches it."""
