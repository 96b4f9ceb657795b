"""Python."""

import ast
import warnings

from harness.landing.finer.language import Language, forms

MERGED_FILE = "<finer merge>"
# Compiling warns about the user's own code, such as an odd escape, and `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", module=MERGED_FILE)


def _compile_python(text: str) -> object:
    # Unlike `ast.parse`, this also refuses a repeated parameter or keyword argument.
    return compile(text, MERGED_FILE, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


PYTHON = Language(
    "tree_sitter_python.language",
    b"#",
    forms(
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
