"""Making a backup and restoring one. docs/operating/backups.md describes the format."""
