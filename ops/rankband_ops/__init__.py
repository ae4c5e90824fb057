"""What an operator runs: the `rankband` command and all behind it; and a server for tests."""
