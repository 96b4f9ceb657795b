"""Rust."""

from harness.landing.finer.language import Language, forms

RUST = Language(
    "tree_sitter_rust.language",
    b"//",
    forms(
        lines="source_file block declaration_list match_block",
        commas="parameters array_expression use_list field_declaration_list field_initializer_list"
        " enum_variant_list token_list",
        arguments="arguments",
        parts="function_item struct_item enum_item impl_item trait_item mod_item if_expression"
        " for_expression while_expression match_expression match_arm closure_expression",
    ),
)
