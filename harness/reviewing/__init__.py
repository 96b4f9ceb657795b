"""Judging a diff."""
