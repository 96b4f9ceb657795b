"""Translates a model's name to the form that a CLI expects."""

import re

_FAMILIES = {
    "anthropic": re.compile(r"claude|sonnet|opus|haiku|fable"),
    "openai": re.compile(r"gpt|codex|o\d"),
    "google": re.compile(r"gemini"),
}
MAKERS = {"claude": "anthropic", "codex": "openai", "gemini": "google"}
"""The CLIs that run only one provider's models. The others take provider/model."""
_PROVIDERS = (*_FAMILIES, "openrouter", "ollama")


def maker_of(model: str) -> str | None:
    """Return the provider of a name such as "gpt-5.5"."""
    return next((maker for maker, family in _FAMILIES.items() if family.match(model)), None)


def translated(model: str | None, maker: str | None) -> str | None:
    """Return the model's name for a CLI that runs only `maker`'s models, or any model if that is None.

    Return None if the CLI cannot run that model.
    """
    if not model:
        return None
    provider, slash, name = model.partition("/")
    if maker is None:
        if slash or not maker_of(model):
            return model
        # A name without a version is an alias, which only its maker's CLI knows.
        return f"{maker_of(model)}/{model}" if re.search(r"\d", model) else None
    if slash and provider in _PROVIDERS:
        return name if provider == maker else None
    return model if maker_of(model) in (maker, None) else None


def lacking(cli: str, model: str) -> str:
    return f"{cli} cannot run the model {model!r}, so it uses its own default."
