"""How calls travel between the client library and nodes. Protobuf messages stop here."""
