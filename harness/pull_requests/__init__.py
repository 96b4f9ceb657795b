"""Pull requests: pushing a branch, GitHub's `gh`, and the description."""
