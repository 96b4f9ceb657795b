"""The base of every pydantic type, and field types for what people and models write."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Model(BaseModel):
    # Schemas are built on first use, so that a command pays only for the types that it touches.
    model_config = ConfigDict(defer_build=True)


class DocumentedModel(Model):
    """A model whose JSON Schema someone reads. Finding its fields' docstrings parses its source."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class StrictModel(DocumentedModel):
    """A model of what a person or an agent wrote, where an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def _as_list(value: object) -> object:
    if value is None:
        return []
    return [value] if isinstance(value, str | int | float) else value


Texts = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
"""A list of texts, where a single value stands for a list of one."""
