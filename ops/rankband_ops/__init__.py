"""What an operator runs: the `rankband` command, a local cluster, imports and exports."""
