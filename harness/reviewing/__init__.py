"""Judges a change: its reviewers, what they are told beside the diff, and what goes back unreviewed."""
