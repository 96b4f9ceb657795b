"""The merge queue, the gate, landing and undo."""
