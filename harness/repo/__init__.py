"""All git."""
