"""This package knows the wire formats of the model APIs, and reads them all one way.

Each API has a folder here, which holds all that hopdiff knows about it, and `registry` lists those
folders. The loose files are what the folders share: the `shape` language that says where prose is,
the `transcript` that every payload is read into, and the `framing` that cuts a stream into events.

This package may use `jsontext`. Code outside it reaches an API only through `registry`.
"""
