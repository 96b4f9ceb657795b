"""Reviewing a change: running the reviewers, verifying their findings, and tracking them across rounds."""
