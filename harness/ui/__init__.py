"""Everything that a person sees. Nothing below this layer prints."""
