"""The types, events, errors and protocols that all other layers share."""
