"""The wire formats of the model APIs, all read one way.

Each API has a folder, and `registry` lists those. In a folder, `__init__` has the payloads and the
`Dialect`, `stream` the events, and `writing` what hopdiff itself says in that API. The loose files
are what the folders share, such as the `shape` language that says where prose is, and the
`transcript` that every payload is read into.

This package may use `jsontext`. Code outside it reaches an API only through `registry`.
"""
