"""The queue and the conflict ladder."""
