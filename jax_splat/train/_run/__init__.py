"""A run in a folder: its settings, log, checkpoints, results, signals and processes."""
