"""The Python API, and the wiring that the command line shares with it."""
