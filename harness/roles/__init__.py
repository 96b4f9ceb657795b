"""Role files, workflows and the router."""
