"""The state machine that takes one exchange from its first header to its frozen record.

Every decision about traffic is made here, once, for `serve` and `intercept` alike. There is no I/O:
this package may use `exchange`, `routes`, `http`, `config` and `integrity`, and never asyncio,
aiohttp or mitmproxy. What it finds leaves as alerts, and in the finished exchange.
"""
