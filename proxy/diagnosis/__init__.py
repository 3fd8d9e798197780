"""Answer questions about exchanges that have ended, such as who first wrote a line.

This package reads the ledger and uses `integrity.evidence`. It never touches traffic.
"""
