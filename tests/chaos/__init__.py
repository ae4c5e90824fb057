"""Real nodes and a real etcd on loopback, under load and under faults."""
