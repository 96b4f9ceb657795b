"""The built-in agent and its tools."""
