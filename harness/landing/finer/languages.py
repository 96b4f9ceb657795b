"""What the merge knows about each language: which kinds of node hold things that are independent."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import PurePosixPath

MERGED_FILE = "<finer merge>"
# Compiling warns about the user's own code, such as an odd escape, and `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", module=MERGED_FILE)


class Form(Enum):
    """How the children of a node relate. A kind that no language lists is a VALUE."""

    VALUE = auto()  # they make one value together, so only one of them may differ between the sides
    PARTS = auto()  # fixed parts that change apart, such as a signature and a body
    LINES = auto()  # any number of statements, members or keys
    COMMAS = auto()  # any number of items between commas
    ARGUMENTS = auto()  # the same, where an item's position says what it means
    PROSE = auto()  # the lines of a docstring or a block comment

    @property
    def is_list(self) -> bool:
        return self not in (Form.VALUE, Form.PARTS)

    @property
    def has_commas(self) -> bool:
        return self in (Form.COMMAS, Form.ARGUMENTS)


@dataclass(frozen=True)
class Language:
    grammar: str  # the module, and its function that gives the grammar
    comment: bytes  # the marker of a line comment; with `//` go block comments
    forms: dict[str, Form]
    unclosed: frozenset[str] = field(default_factory=frozenset)  # lists that no bracket ends
    strict: Callable[[str], object] | None = None  # raises ValueError or SyntaxError
    is_code: bool = True
    block_scoped: bool = True

    @property
    def comments(self) -> re.Pattern[bytes]:
        return re.compile(rb"#[^\r\n]*" if self.comment == b"#" else rb"//[^\r\n]*|(?s:/\*.*?\*/)")

    @property
    def remark(self) -> re.Pattern[bytes]:
        """A comment that ends the line."""
        block = rb"|/\*[^\r\n]*\*/(?=\r?\n)" if self.comment == b"//" else b""
        return re.compile(rb"[ \t]*(?:%s[^\r\n]*%s)" % (self.comment, block))


def _forms(**kinds: str) -> dict[str, Form]:
    return {kind: Form[form.upper()] for form, names in kinds.items() for kind in names.split()}


def _compile_python(text: str) -> object:
    # Unlike `ast.parse`, this also refuses a repeated parameter or keyword argument.
    return compile(text, MERGED_FILE, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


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


PYTHON = Language(
    "tree_sitter_python.language",
    b"#",
    _forms(
        lines="module block",
        commas="parameters list tuple set dictionary import_from_statement future_import_statement"
        " global_statement nonlocal_statement",
        arguments="argument_list",
        parts="function_definition class_definition if_statement elif_clause else_clause for_statement"
        " while_statement try_statement except_clause finally_clause with_statement match_statement"
        " case_clause",
    ),
    unclosed=frozenset({"block"}),
    strict=_compile_python,
    block_scoped=False,
)
JAVASCRIPT = Language(
    "tree_sitter_javascript.language",
    b"//",
    _forms(
        lines="program statement_block class_body switch_body switch_case switch_default interface_body"
        " object_type jsx_element jsx_opening_element jsx_self_closing_element",
        commas="formal_parameters array object object_pattern named_imports export_clause enum_body",
        arguments="arguments",
        parts="function_declaration function_expression generator_function_declaration arrow_function"
        " method_definition class class_declaration abstract_class_declaration interface_declaration"
        " enum_declaration if_statement for_statement for_in_statement while_statement do_statement"
        " try_statement catch_clause switch_statement import_statement",
    ),
    unclosed=frozenset({"switch_case", "switch_default"}),
)
TYPESCRIPT = replace(JAVASCRIPT, grammar="tree_sitter_typescript.language_typescript")
TSX = replace(JAVASCRIPT, grammar="tree_sitter_typescript.language_tsx")
GO = Language(
    "tree_sitter_go.language",
    b"//",
    _forms(
        lines="source_file statement_list import_spec_list const_declaration var_spec_list type_declaration"
        " field_declaration_list interface_type expression_switch_statement type_switch_statement"
        " select_statement",
        commas="parameter_list literal_value",
        arguments="argument_list",
        parts="function_declaration method_declaration func_literal if_statement for_statement"
        " expression_case type_case communication_case",
    ),
    unclosed=frozenset({"statement_list"}),
)
RUST = Language(
    "tree_sitter_rust.language",
    b"//",
    _forms(
        lines="source_file block declaration_list match_block",
        commas="parameters array_expression use_list field_declaration_list field_initializer_list"
        " enum_variant_list token_list",
        arguments="arguments",
        parts="function_item struct_item enum_item impl_item trait_item mod_item if_expression"
        " for_expression while_expression match_expression match_arm closure_expression",
    ),
)
JSON = Language(
    "tree_sitter_json.language", b"//", _forms(commas="object array"), strict=json.loads, is_code=False
)
TOML = Language(
    "tree_sitter_toml.language",
    b"#",
    _forms(lines="document table table_array_element", commas="array inline_table"),
    unclosed=frozenset({"table", "table_array_element"}),
    strict=tomllib.loads,
    is_code=False,
)
YAML = Language(
    "tree_sitter_yaml.language",
    b"#",
    _forms(lines="block_mapping block_sequence", commas="flow_mapping flow_sequence", parts="stream"),
    unclosed=frozenset({"block_mapping", "block_sequence"}),
    strict=_parse_yaml,
    is_code=False,
)

SUFFIXES = {
    ".py .pyi": PYTHON,
    ".js .jsx .mjs .cjs": JAVASCRIPT,
    ".ts .mts .cts": TYPESCRIPT,
    ".tsx": TSX,
    ".go": GO,
    ".rs": RUST,
    ".json .jsonc": JSON,
    ".toml": TOML,
    ".yaml .yml": YAML,
}


def language_of(path: str) -> Language | None:
    suffix = PurePosixPath(path).suffix.lower()
    return next((language for suffixes, language in SUFFIXES.items() if suffix in suffixes.split()), None)
