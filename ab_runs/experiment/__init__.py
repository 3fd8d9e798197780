"""Run an experiment. A spec names its cases and arms, and a summary counts its saved trials.

This package starts a proxy for each arm, calls models through `calls`, and writes a run's folder.

To follow a run, read `spec`, then `planning`, `runner`, `trials` and `grading`, which fill a
`run_folder`. To follow its numbers, read `counts`, then `conclusion` and `summary`.
"""
