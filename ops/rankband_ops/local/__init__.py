"""Nodes and etcd as child processes on this machine, for trials and tests."""
