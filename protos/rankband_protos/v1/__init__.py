"""The public gRPC API, package `rankband.v1`."""
