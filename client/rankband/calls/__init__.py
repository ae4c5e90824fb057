"""How the client library carries out each call: routing, batching, cuts and retries."""
