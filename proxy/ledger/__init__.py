"""Keep a record of every exchange, in SQLite or PostgreSQL. docs/ledger.md gives the format.

Each writer keeps a hash chain of its own. Bodies are stored by content, a message at a time.
It observes frozen exchanges, and reports its own failures through `reporting`.
"""
