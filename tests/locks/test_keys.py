import pytest

from harness.locks.leases import declared_keys, lease_key

TRACKED = ["shop/migrations/0001.py", "blog/migrations/0001.py", "shop/models.py", "schema.sql"]
LOCKED = ["migrations/", "schema.sql"]


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("shop/migrations/deep/0002.py", "shop/migrations/"),
        ("db/schema.sql", "db/schema.sql"),
        ("shop/models.py", None),
    ],
)
def test_the_key_is_the_folder_or_file_that_the_pattern_matched(path, key):
    assert lease_key(LOCKED, path) == key


@pytest.mark.parametrize(
    ("writes", "keys"),
    [
        ("shop/", {"shop/migrations/"}),
        ("shop/migrations", {"shop/migrations/"}),
        ("new/migrations/0001_*.py", {"new/migrations/"}),
        ("*.sql", {"schema.sql"}),
        ("migrations/", {"migrations/", "shop/migrations/", "blog/migrations/"}),
        ("shop/models.py", set()),
    ],
)
def test_writes_takes_the_leases_that_it_covers(writes, keys):
    assert declared_keys(LOCKED, [writes], TRACKED) == keys
