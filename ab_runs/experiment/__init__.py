"""Run an experiment. A spec names its cases and arms, and a summary counts its saved trials.

This package starts a proxy for each arm, calls models through `calls`, and writes a run's folder.
"""
