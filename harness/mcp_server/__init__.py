"""The harness as tools for a chat agent."""
