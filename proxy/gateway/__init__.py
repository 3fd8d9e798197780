"""Match what a gateway sends on with the request that it was given, and judge the hop between.

This package may use `pipeline` and wait with asyncio. It never touches aiohttp or mitmproxy.
"""
