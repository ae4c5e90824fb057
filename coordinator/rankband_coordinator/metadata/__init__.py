"""The metadata store (etcd or SQLite), its records, and each node's cached copy of them."""
