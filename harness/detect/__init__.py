"""Detects a project's toolchains and drafts its first harness.toml."""
