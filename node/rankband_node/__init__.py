"""The rank node: sorted sets, the ledger and its log, bands, and the gRPC services."""
