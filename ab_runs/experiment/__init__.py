"""Run an experiment. A spec names its cases and arms, and a summary counts its saved trials.

To follow a run, read `spec`, then `planning`, `runner`, `trials` and `grading`, which fill a
`run_folder`. To follow its numbers, read `counts`, then `summary` and `report`.
"""
