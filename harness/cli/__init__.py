"""The `harness` command: what its verbs share, and in `commands` a file for each."""
