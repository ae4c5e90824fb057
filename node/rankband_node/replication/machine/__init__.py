"""The replication state machine. Events go in and decisions come out: no await, clock or disk.

`recovery` says when a restarted log can be trusted, and `leadership` when a node takes or gives up
the lead. `in_sync` says when a record has committed, and `catch_up` what a follower is sent and
takes. The modules beside this package carry the decisions out.
"""
