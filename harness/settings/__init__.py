"""Reading settings and plans."""
