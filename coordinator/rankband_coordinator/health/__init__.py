"""What is wrong with a cluster, its status, and the comparison of its copies."""
