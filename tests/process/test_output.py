import asyncio

from hypothesis import given
from hypothesis import strategies as st

from harness.process.output import Excerpt, whole_lines


@given(st.text("aé\n", max_size=50), st.integers(1, 9))
def test_output_within_the_limit_is_kept_however_it_arrives(text, size):
    data, excerpt = text.encode(), Excerpt(100)
    pieces = [data[start : start + size] for start in range(0, len(data), size)]

    class Stream:
        async def read(self, _):
            piece = pieces.pop(0) if pieces else b""
            excerpt.add(piece)
            return piece

    async def blocks():
        return [block async for block in whole_lines(Stream())]

    assert "\n".join(asyncio.run(blocks())) == text.removesuffix("\n")
    assert str(excerpt) == text


def test_long_output_is_cut_between_lines():
    excerpt = Excerpt(20)
    excerpt.add(b"first\nsecond\nthird\nfourth\nfifth\n")
    assert str(excerpt) == "first\n[... 21 bytes left out ...]\nfifth\n"
