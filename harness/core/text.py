"""Between bytes and text, for content that may not be valid UTF-8.

File names and other bytes that must come back unchanged go through `os.fsdecode` instead.
"""


def decode(data: bytes | bytearray) -> str:
    """Decode UTF-8 for reading. Invalid bytes become the replacement character."""
    return data.decode(errors="replace")


def encode(text: str) -> bytes:
    """Encode text as valid UTF-8. A lone surrogate, which a file's name can bring in, becomes `?`."""
    return text.encode(errors="replace")
