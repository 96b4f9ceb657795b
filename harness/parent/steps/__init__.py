"""The steps of a task, one file each. `pipeline.py` calls them, and each records what it found as events."""
