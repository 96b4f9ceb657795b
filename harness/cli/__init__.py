"""The `harness` command: one file for each verb."""
