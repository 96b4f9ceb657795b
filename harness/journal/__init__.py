"""The event store, and the state of runs and tasks that is computed from its events."""
