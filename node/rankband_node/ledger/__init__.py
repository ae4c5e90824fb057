"""The ledger: the truth about every player, split into partitions that each have a log."""
