"""The wire formats of the model APIs, all read one way.

Each API has a folder, and `registry` lists those. In a folder, `__init__` has the payloads and the
`Dialect`, `stream` the events, `writing` what hopdiff itself says in that API, and `flaws` what the
API rejects and a translator may write. The loose files are what the folders share, such as the
`shape` language that says where prose is, and the `transcript` that every payload is read into.

A stream is read in two steps: `framing` cuts its bytes into events, and the dialect's assembler
adds those up to a reply. An API may bring a framing of its own, as Bedrock does.

This package may use `jsontext`. Code outside it reaches an API only through `registry`.
"""
