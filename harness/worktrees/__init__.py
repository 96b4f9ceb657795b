"""Ready worktrees and their checks."""
