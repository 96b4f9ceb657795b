"""The page on settings and the published schemas agree with the code."""

import json
import re
import runpy
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness.settings.model import Settings
from harness.settings.plans import read_plan
from harness.settings.reader import read_settings

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/settings.md").read_text()
EXAMPLES = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL))


def test_the_schemas_are_current():
    published = {path.name: path.read_text() for path in (ROOT / "docs/schemas").iterdir()}
    assert published == runpy.run_path(str(ROOT / "scripts/schemas"))["schemas"](), "Run scripts/schemas"


@pytest.mark.parametrize(
    ("name", "data"),
    [("settings", tomllib.loads(EXAMPLES["toml"])), ("plan", yaml.safe_load(EXAMPLES["yaml"]))],
)
def test_a_schema_takes_the_example_and_refuses_an_unknown_key(name, data):
    schema = json.loads((ROOT / f"docs/schemas/{name}.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid(data) and not validator.is_valid(data | {"unknown": 1})


def test_every_setting_is_on_the_page_with_its_default():
    for name, field in Settings.model_fields.items():
        row = re.search(rf"^\|[^|]*`{name}`[^|]*\|([^|]*)\|", PAGE, re.MULTILINE)
        assert row, name
        if isinstance(field.default, int | str):
            assert row[1].strip(" `") == str(field.default).lower()


def test_the_examples_are_read(tmp_path):
    for name, kind in {"harness.toml": "toml", "plan.yaml": "yaml", "plan.md": "markdown"}.items():
        (tmp_path / name).write_text(EXAMPLES[kind])
    assert read_settings(tmp_path, {}).locked == ["migrations/"]
    assert f"`{read_plan(tmp_path / 'plan.yaml')[1].id}`" in PAGE
    assert len(read_plan(tmp_path / "plan.md")) == 2
