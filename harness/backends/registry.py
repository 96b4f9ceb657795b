"""Looks up backends by name, and chooses one for a user who named none."""

import os
import shutil
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from harness.backends.clis.models import MAKERS, lacking, maker_of, translated
from harness.backends.configured import ConfiguredBackend
from harness.core.errors import HarnessError, nearest
from harness.core.protocols import Backend, Provider, Tool
from harness.core.wording import format_names
from harness.settings.inputs import Inputs
from harness.settings.model import Settings

if TYPE_CHECKING:
    from harness.backends.clis.invocation import Launch
    from harness.providers.models import Providers

CLIS = {
    "claude": ("ANTHROPIC_API_KEY",),
    "codex": ("CODEX_API_KEY",),
    "pi": (),
    "opencode": (),
    "gemini": (),
}
"""The CLIs in order of preference, each with the environment variables it bills in place of its login.

A CLI's name is also that of its program, and of its module and class in clis/.
"""

TESTED = {
    "claude": ("2.1.358",),
    "codex": ("0.177.3",),
    "pi": ("0.73.1", "1.10.0"),
    "opencode": ("1.19.5",),
    "gemini": ("0.72.0",),
}
"""The versions that scripts/install-clis installs for the tests."""


class Choice(NamedTuple):
    """The backend and model of a run."""

    backend: str
    model: str | None
    note: str | None = None
    """What was chosen and what pays for it. None when the user chose, and got what they chose."""


def choose(settings: Settings) -> Choice:
    """Choose the backend and model of a run. Blocks, because it may ask whether Ollama is running."""
    model = settings.model
    if settings.backend not in (None, "builtin") or (model and (settings.backend or "/" in model)):
        name = settings.backend or "builtin"
        ready = name in CLIS and name not in settings.backends
        if ready and model and not translated(model, MAKERS.get(name)):
            return Choice(name, None, lacking(name, model))
        return Choice(name, model)
    if settings.backend is None and (cli := _installed_cli(model or "")):
        keys = [key for key in CLIS[cli] if os.environ.get(key)]
        payer = keys[0] if keys else f"the login or key that {cli} is set up with"
        return Choice(cli, model, f"Using {cli}, paid for by {payer}. Choose another with --backend.")
    default, payer = _default_model(settings)
    model = _qualified(model, default)
    return Choice("builtin", model, f"Using {model}, paid for by {payer}. Choose another with --model.")


def refuse_servers(backend: str, settings: Settings, role: str, servers: Collection[str]) -> None:
    """Raise if a role grants MCP servers that its CLI cannot use without obeying the branch."""
    if servers and backend == "gemini" and backend not in settings.backends:
        raise HarnessError(
            f"The role {role!r} grants the MCP server {format_names(servers)}, which gemini cannot use here. "
            "It connects only in a folder that it trusts, where it would also run the branch's own hooks.",
            "Choose another backend with --backend, or remove the server from that role file's `tools`.",
        )


def _installed_cli(model: str) -> str | None:
    preferred = [cli for cli, maker in MAKERS.items() if maker == maker_of(model)]
    return next((cli for cli in (*preferred, *CLIS) if shutil.which(cli)), None)


def _default_model(settings: Settings) -> tuple[str, str]:
    from harness.providers.models import default_model

    if found := default_model(settings.providers):
        return found
    raise HarnessError(
        "There is no model to use.",
        "Set ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY, start Ollama, "
        f"or install one of these and use it as the backend: {', '.join(CLIS)}.",
    )


def _qualified(model: str | None, run_model: str) -> str:
    """Return an agent's model as provider/model."""
    from harness.providers.models import resolve_alias

    if model is None:
        return run_model
    return model if "/" in model else resolve_alias(model, run_model)


class Backends:
    """The backends of one run. Each is made when it is first asked for."""

    def __init__(self, settings: Settings, source: Inputs | Path, tools: Sequence[Tool] = ()) -> None:
        self._settings = settings
        self._inputs = Inputs.of(source)
        self._tools = tools
        self._providers: Providers | None = None
        self._made: dict[str, Backend] = {}

    def get(self, name: str) -> Backend:
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def check(self, name: str, model: str | None) -> None:
        """Refuse what cannot work, before anything starts. A missing program fails only its own tasks."""
        self.get(name)
        if name == "builtin" and name not in self._settings.backends:
            self._provider_for(model)

    def chat(self, name: str, memory: Path, worktree: Path) -> "Launch":
        """Return the command with which a person continues an agent's conversation in its worktree.

        `memory` is the folder that the agent's envelope named. Run it unsandboxed, in a terminal.
        """
        from harness.backends.clis.base import Cli, cannot_chat

        backend = self.get(name)
        if not isinstance(backend, Cli):
            raise cannot_chat(name)
        return backend.chat(memory, worktree)

    async def aclose(self) -> None:
        if self._providers:
            await self._providers.aclose()

    def _make(self, name: str) -> Backend:
        if name in self._settings.backends:
            return self._configured(name)
        if name == "builtin":
            from harness.backends.builtin import BuiltinBackend

            return BuiltinBackend(self._provider_for, self._tools, self._settings.written_keys)
        if name in CLIS:
            cli = getattr(import_module(f"harness.backends.clis.{name}"), name.title())
            backend: Backend = cli(
                self._inputs, self._settings.model if name == self._settings.backend else None
            )
            return backend
        known = ["builtin", *CLIS, *self._settings.backends]
        raise HarnessError(f"There is no backend named {name!r}.", nearest(name, known))

    def _configured(self, name: str) -> Backend:
        program = self._settings.backends[name]
        if program.command:
            from harness.backends.command import CommandBackend

            return ConfiguredBackend(program.command, self._inputs, CommandBackend)
        from harness.backends.clis.acp import Configured

        return ConfiguredBackend(program.acp or [], self._inputs, partial(Configured, self._inputs, name))

    def _provider_for(self, model: str | None) -> Provider:
        if self._providers is None:
            from harness.providers.models import Providers

            self._providers = Providers(self._settings.providers)
        if model and ("/" in model or model == self._settings.model):
            return self._providers.get(model)
        return self._providers.get(_qualified(model, self._run_model))

    @cached_property
    def _run_model(self) -> str:
        return self._settings.model or _default_model(self._settings)[0]
