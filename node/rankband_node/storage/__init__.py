"""Files: the disk, the log, run files and snapshots. docs/formats.md gives each format."""
