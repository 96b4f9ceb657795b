"""The parts of scripts/chaos. docs/recovery.md has the method."""
