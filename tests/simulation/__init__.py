"""Real nodes and clients on a seeded fake clock, disk, network and etcd."""
