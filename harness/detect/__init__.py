"""A first harness.toml, from what a project holds."""
