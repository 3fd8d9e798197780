"""Test a gateway with calls that were made to provoke its faults.

This package calls through `calls`, and may listen in the model's place.
"""
