"""Turn a run's trials into its report, as Markdown and as HTML.

This package reads what `experiment` saved, writes into the run's folder, and calls no model.
"""
