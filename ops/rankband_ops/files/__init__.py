"""Files in and out: what `rankband import` and `rankband export` do."""
