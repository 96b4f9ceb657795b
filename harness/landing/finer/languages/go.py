"""Go."""

from harness.landing.finer.language import Language, forms

GO = Language(
    "tree_sitter_go.language",
    b"//",
    forms(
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
