"""A known secret is redacted in the forms in which programs print it."""

import html
import json
import shlex
from xml.sax import saxutils

import pytest

from harness.process.redaction import REDACTED, Secret, Secrets


def as_php_prints(value):
    return json.dumps(value).replace("/", "\\/")


@pytest.mark.parametrize("value", ['p4ss"W\\ord&9x<Kq2>/Lm77z', "p4ss'W\"ord&9xKq2Lm77z"])
@pytest.mark.parametrize("printed", [repr, shlex.quote, html.escape, saxutils.escape, as_php_prints])
def test_a_secret_with_punctuation_is_redacted_however_it_is_escaped(value, printed):
    secrets = Secrets(lambda: [Secret(value, "DB_PASSWORD")])
    assert secrets.redact(printed(value)).strip("'\"") == REDACTED
