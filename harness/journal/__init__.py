"""The event store, and a run's state as a fold of its events."""
