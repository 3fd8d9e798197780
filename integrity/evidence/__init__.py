"""Check what a model said against what it was given, without asking a model.

This package may use `dialects`, `spans`, `rules`, `redaction` and `jsontext`.
"""
