"""The calls with which the client library writes, reads and finds its way."""
