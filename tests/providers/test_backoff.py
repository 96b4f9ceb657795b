from email.utils import formatdate

import pytest

from harness.providers import connection


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "6500"}, 6.5),
        ({"retry-after": formatdate(1_000_090, usegmt=True)}, 90),
        ({"retry-after": formatdate(999_000, usegmt=True)}, 0),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "nan"}, 0),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds, monkeypatch):
    monkeypatch.setattr(connection.time, "time", lambda: 1_000_000)
    assert connection.retry_after(headers) == seconds
