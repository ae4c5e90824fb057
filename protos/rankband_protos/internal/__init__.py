"""What the client library and the nodes say to each other. Not a public API."""
