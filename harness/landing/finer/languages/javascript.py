"""JavaScript and TypeScript."""

from dataclasses import replace

from harness.landing.finer.language import Language, forms

JAVASCRIPT = Language(
    "tree_sitter_javascript.language",
    b"//",
    forms(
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
