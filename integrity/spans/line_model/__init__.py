"""Find code that has no markup, by scoring its lines with fitted weights.

It may use the `layers`, `tokens` and `vocabulary`. `make fit-spans` writes the file `weights`.
"""
