"""A node's part in `rankband backup` and `rankband restore`. The command moves the files."""
