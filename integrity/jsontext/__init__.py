"""JSON as it was spelled: parsed with positions and exact numbers, and edited in place.

It knows nothing about any API or rule, and may use only the loose files of `integrity`.
"""
