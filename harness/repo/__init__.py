"""All code that runs git or reads its files."""
