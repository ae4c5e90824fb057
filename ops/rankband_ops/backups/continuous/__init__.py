"""Continuous backups: whole backups, called bases, and every log record that came after them."""
