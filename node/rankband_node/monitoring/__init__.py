"""What a node tells its operator: metrics and probes."""
