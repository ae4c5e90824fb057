"""Rows in and out: what `rankband import`, `import-redis` and `rankband export` do."""
