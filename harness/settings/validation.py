"""Pydantic's complaints, as one message that names the file, the key and the way out."""

import reprlib
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from harness.core.errors import HarnessError, nearest

M = TypeVar("M", bound=BaseModel)
EXPECTED = {
    "string_type": "should be text in quotes",
    "list_type": "should be a list",
    "dict_type": "should be a table of keys and values",
    "model_type": "should be a table of keys and values",
    "int_parsing": "should be a whole number",
    "float_parsing": "should be a number, with no unit",
    "bool_parsing": "should be true or false",
}


def validated(model: type[M], data: object, source: str) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        # A misspelt key is also a missing one, and the spelling is the cause.
        error = max(failure.errors(), key=lambda error: error["type"] == "extra_forbidden")
    location, kind = error["loc"], error["type"]
    keys = _written(location, data) + ([location[-1]] if kind == "missing" else [])
    name = _dotted(keys) or "it"
    hint = "Correct it and try again."
    if kind == "extra_forbidden":
        cause = f"unknown key {name!r}"
        hint = nearest(str(keys[-1]).strip().lower(), _keys_at(model, location[:-1]))
    elif kind == "missing":
        cause, hint = f"{name} is missing", "Add it."
    elif isinstance(own := error.get("ctx", {}).get("error"), Unfit):
        cause, hint = f"{name} {own.cause}", own.hint
    else:
        expected = EXPECTED.get(kind) or error["msg"].removeprefix("Input ")
        # An endpoint's table holds keys, which must not reach a terminal or a log.
        cause = f"{name} {expected}" + (
            "" if "providers" in keys else f", not {reprlib.repr(error['input'])}"
        )
    if len(keys) > 1 and keys[-1] in model.model_fields and all(isinstance(key, str) for key in keys):
        hint = (
            f"{keys[-1]!r} is a top-level key: move it out of [{_dotted(keys[:-1])}], above the first table."
        )
    raise HarnessError(f"{source}: {cause}.", hint)


class Unfit(ValueError):
    """A validator's refusal. `cause` continues a sentence that starts with the key."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause}. {self.hint}"


def _written(location: Sequence[str | int], data: Any) -> list[str | int]:
    """The parts of a location that stand in the file, without those that pydantic adds for unions."""
    keys = []
    for part in location:
        if part in (data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()):
            keys.append(part)
            data = data[part]
    return keys


def _dotted(keys: Sequence[str | int]) -> str:
    return "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def _keys_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    for part in location:
        if field := model.model_fields.get(str(part)):
            model = _model_in(field.annotation) or model
    return list(model.model_fields)


def _model_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
