"""The types, events, errors and protocols that every other layer speaks."""
