"""`rankband loadtest`: made-up players, driven at a cluster at a set rate."""
