"""What moderators do to the ledger: orders about one player, rollbacks and erasure."""
