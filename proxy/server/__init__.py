"""aiohttp's listeners and client, which move bytes between sockets and the pipeline.

This is the only package of `proxy` that imports aiohttp. It may use all the others but `launch`.
"""
