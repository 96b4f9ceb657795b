"""The base of every pydantic type, and field types for what people and models write."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Model(BaseModel):
    # Schemas are built on first use, so that a command pays only for the types that it touches.
    model_config = ConfigDict(defer_build=True)


class Described(Model):
    """One whose JSON Schema someone reads. Finding its fields' docstrings means parsing its source."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Written(Described):
    """Something that a person wrote, where an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def _listed(value: object) -> object:
    if value is None:
        return []
    return [value] if isinstance(value, str | int | float) else value


Texts = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
"""A list of texts, where a single value stands for a list of one."""
