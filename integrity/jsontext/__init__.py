"""Handle JSON as it was spelled: parse it with positions and exact numbers, and edit it in place.

It knows nothing about any API or rule, and may use only the loose files of `integrity`.
"""
