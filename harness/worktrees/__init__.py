"""Creating, setting up, reusing and saving worktrees, and running checks in them."""
