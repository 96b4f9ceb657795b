"""Merging trees in memory: git's merge, the `[shared]` rules and the syntax-aware merge."""
