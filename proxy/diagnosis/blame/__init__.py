"""Say who put a line there, from the ledger.

`carriers` finds the exchanges that hold a quote, `lineage` says whether one took it from another's
reply, and `search` uses both to reach each place where the quote came into being. `report` puts
the result into words.
"""
