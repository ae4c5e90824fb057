"""The RPCs, each a method under its own name in snake case. The .proto files explain them."""
