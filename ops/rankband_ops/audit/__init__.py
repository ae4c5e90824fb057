"""Taking the audit stream out of a cluster: to a file, or to Kafka."""
