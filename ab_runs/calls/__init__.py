"""Call a model in any API, with retries and a cap on calls.

What differs between APIs comes from their dialects. This package may use the proxy's HTTP client.
"""
