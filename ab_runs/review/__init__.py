"""Review code: a model drafts findings, the gate culls them, and a person signs off.

What models and people said is saved, and never thrown away: each draft, each opinion of the
verifier and each sign-off. The list of findings is worked out from those on every run, so a run
asks only for what is not yet there.

A review reads the source tree, and writes only into its own folder.
"""
