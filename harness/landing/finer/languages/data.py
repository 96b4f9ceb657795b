"""JSON, TOML and YAML."""

import json
import tomllib

from harness.landing.finer.language import Language, forms


def _parse_yaml(text: str) -> None:
    import yaml

    anchors = set()
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if not isinstance(event, yaml.AliasEvent):
                anchors.add(getattr(event, "anchor", None))
            elif event.anchor not in anchors:
                raise ValueError(f"no anchor is named {event.anchor}")
    except yaml.YAMLError as error:
        raise ValueError(error) from error


JSON = Language(
    "tree_sitter_json.language", b"//", forms(commas="object array"), strict=json.loads, is_code=False
)
TOML = Language(
    "tree_sitter_toml.language",
    b"#",
    forms(lines="document table table_array_element", commas="array inline_table"),
    unclosed=frozenset({"table", "table_array_element"}),
    strict=tomllib.loads,
    is_code=False,
)
YAML = Language(
    "tree_sitter_yaml.language",
    b"#",
    forms(lines="block_mapping block_sequence", commas="flow_mapping flow_sequence", parts="stream"),
    unclosed=frozenset({"block_mapping", "block_sequence"}),
    strict=_parse_yaml,
    is_code=False,
)
