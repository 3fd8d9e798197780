"""The viewer is a read-only page over the ledger. It is rendered on the server, with no script.

It may read the ledger and use the wording in `views`. It listens on loopback only.
"""
