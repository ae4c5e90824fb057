"""Files: the disk, the log, run files and snapshots. docs/reference/formats.md has the formats."""
