"""Match what a gateway sends on with the request that it was given, and judge the hop between.

A request inside a gateway is a flight, and each call that the gateway makes for it is an attempt.
The far tap pairs an attempt and decides whether it may go on. The near tap decides, once it has the
reply, which attempts were really its own, and keeps the one record. The two taps may be in two
replicas, so they only leave notes for each other, and neither waits for long.

This package may use `pipeline` and wait with asyncio. It never touches aiohttp or mitmproxy.
"""
