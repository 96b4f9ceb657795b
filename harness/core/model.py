"""The base of every pydantic type, and field types for what people and models write."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

if TYPE_CHECKING:
    from pydantic import GetJsonSchemaHandler
    from pydantic_core import CoreSchema


class Model(BaseModel):
    # Schemas are built on first use, so that a command pays only for the types that it touches.
    model_config = ConfigDict(defer_build=True)


class DocumentedModel(Model):
    """A model whose JSON Schema someone reads. A field's docstring is its description there."""

    # pydantic's `use_attribute_docstrings` would parse the source at each start, for a tenth of its time.
    @classmethod
    def __get_pydantic_json_schema__(
        cls, source: "CoreSchema", handler: "GetJsonSchemaHandler"
    ) -> dict[str, Any]:
        schema = handler(source)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for owner in (base for base in cls.__mro__ if issubclass(base, DocumentedModel)):
            for name, text in _field_docstrings(owner.__module__).get(owner.__name__, {}).items():
                if field := cls.model_fields.get(name):
                    properties.get(field.alias or name, {}).setdefault("description", text)
        return schema


@cache
def _field_docstrings(module: str) -> dict[str, dict[str, str]]:
    """Return the docstrings in a module's classes, by class and field. Without its source, there are none."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except (KeyError, OSError, TypeError):
        return {}
    found: dict[str, dict[str, str]] = {}
    for model in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for pair in pairwise(model.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found.setdefault(model.name, {})[name] = inspect.cleandoc(text)
    return found


class StrictModel(DocumentedModel):
    """A model of what a person or an agent wrote, where an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def _as_list(value: object) -> object:
    if value is None:
        return []
    return [value] if isinstance(value, str | int | float) else value


Texts = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
"""A list of texts, where a single value counts as a list of one."""
