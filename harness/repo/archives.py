"""Reading what a compressed file holds, so that it can be searched."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

from harness.repo.objects import PIECE

MOST_BYTES = 256 * 2**20
"""How much of one file is unpacked, since a small file can unpack to any size."""
_ZIP = b"PK\x03\x04"
_MODULES = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}


def with_unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Yield a file's bytes. If it is a zip, gzip, bzip2 or xz file, then yield what it holds too."""
    first = next(pieces, b"")
    if not first.startswith((_ZIP, *_MODULES)):
        yield from chain([first], pieces)
        return
    with TemporaryFile() as copy:
        for piece in chain([first], pieces):
            copy.write(piece)
            yield piece
        copy.seek(0)
        left = MOST_BYTES
        for piece in _unpacked(copy, first):
            yield piece
            if (left := left - len(piece)) <= 0:
                return


def _unpacked(file: IO[bytes], start: bytes) -> Iterator[bytes]:
    # Each format has its own errors for a damaged or encrypted file, which is searched as far as it reads.
    with suppress(Exception):
        if not start.startswith(_ZIP):
            module = next(name for magic, name in _MODULES.items() if start.startswith(magic))
            with import_module(module).open(file) as content:
                yield from iter(partial(content.read1, PIECE), b"")
            return
        from zipfile import ZipFile

        with ZipFile(file) as archive:
            for member in archive.infolist():
                with suppress(Exception), archive.open(member) as content:
                    yield from iter(partial(content.read, PIECE), b"")
