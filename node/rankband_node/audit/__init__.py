"""The audit stream, which is made from the logs, and its replay into another cluster."""
