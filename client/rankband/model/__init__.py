"""The words that clients and nodes share: definitions, keys, periods, the map and cuts. No I/O."""
