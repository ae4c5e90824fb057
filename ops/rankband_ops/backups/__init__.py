"""Making a backup and restoring one. docs/backups.md describes the format."""
