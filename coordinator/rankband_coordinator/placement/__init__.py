"""Which node holds what: failover, repair, balancing and operators' requests."""
