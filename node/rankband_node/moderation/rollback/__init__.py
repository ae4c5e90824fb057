"""Rollbacks: retracting in bulk the submits that match a filter, and undoing that."""
