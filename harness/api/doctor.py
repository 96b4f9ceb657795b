"""Trying, for real, each thing that a run needs."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.backends.registry import CLIS, Backends, choose
from harness.core.agents import ChildReport, Delegation, TaskEnvelope
from harness.core.errors import AgentError, HarnessError
from harness.core.events import Event
from harness.core.protocols import Backend
from harness.core.results import AgentRole, CheckResult
from harness.core.threads import in_thread
from harness.process import sandbox
from harness.repo.repository import Repository
from harness.roles.catalog import Catalog
from harness.settings.model import Settings
from harness.settings.reader import FILE, read_settings, user_file
from harness.workspace.checks import check_here, run_checks
from harness.workspace.pool import Pool

ANSWER_SECONDS = 120
OUTPUT_LINES = 15
RUN = "doctor"


@dataclass(frozen=True)
class Trial:
    subject: str
    outcome: Literal["ok", "warning", "failed"]
    text: str
    fix: str = ""


Tell = Callable[[Trial], None]


async def diagnose(start: Path, flags: dict[str, object], tell: Tell) -> None:
    """Goes on after a failure wherever the next trial does not depend on it."""
    subject = "git"
    try:
        repo = await in_thread(Repository.find, start)
        head = await in_thread(repo.head)
        tell(Trial(subject, "ok", await in_thread(repo.git, "version")))
        subject = "settings"
        settings = await in_thread(_settings, repo, flags, tell)
        tell(await in_thread(_sandbox, settings))
        subject = "worktree"
        warn = _warner(subject, tell)
        async with aclosing(Pool(repo, settings, RUN, warn)) as pool:
            await pool.preflight(head)
            async for trial in _agents(pool, settings, head):
                tell(trial)
            subject = "setup" if settings.setup else subject
            await _setup_and_checks(pool, settings, head, tell)
    except HarnessError as error:
        tell(Trial(subject, "failed", error.message, error.hint or "Mend that, and try again."))


async def check_head(repo: Repository, settings: Settings) -> list[CheckResult]:
    """The checks on the current commit, in a fresh worktree."""
    head = await in_thread(repo.head)
    async with aclosing(Pool(repo, settings, RUN, lambda text: None)) as pool:
        return await check_here(pool, settings, head, settings.checks, head)


def _warner(subject: str, tell: Tell) -> Callable[[str], None]:
    return lambda text: tell(Trial(subject, "warning", text))


def _settings(repo: Repository, flags: dict[str, object], tell: Tell) -> Settings:
    settings = read_settings(repo.inputs, flags)
    files = [str(file) for file in (repo.root / FILE, user_file()) if file.exists()]
    tell(Trial("settings", "ok", ", ".join(files) or "the defaults"))
    for problem in Catalog.read(repo.inputs).problems:
        tell(Trial("roles", "warning", problem))
    return settings


def _sandbox(settings: Settings) -> Trial:
    if settings.sandbox == "off":
        return Trial("sandbox", "warning", "off: agents can write wherever you can", 'Set sandbox = "auto".')
    if not (reason := sandbox.unavailable()):
        return Trial("sandbox", "ok", "sandbox-exec" if sys.platform == "darwin" else "bubblewrap")
    fix = sandbox.remedy()
    return Trial("sandbox", "failed" if settings.sandbox == "required" else "warning", reason, fix)


async def _agents(pool: Pool, settings: Settings, head: str) -> AsyncIterator[Trial]:
    try:
        name, model, note = await in_thread(choose, settings)
    except HarnessError as error:
        yield Trial("backend", "failed", error.message, error.hint)
        return
    reviewer = settings.review_backend or name
    review_model = settings.review_model or (model if reviewer in (name, "builtin") else None)
    seats = {(name, model): ""}
    seats.setdefault((reviewer, review_model), "review ")
    chosen = settings.model_copy(update={"backend": name, "model": model})
    async with aclosing(Backends(chosen, pool.repo.inputs)) as backends:
        for (name, model), seat in seats.items():
            subject = f"{seat}backend"
            try:
                await in_thread(backends.check, name, model)
                _find_program(name, settings)
                yield Trial(subject, "ok", (not seat and note) or name)
                subject = f"{seat}model"
                await _ask(backends.get(name), model, pool, head)
                yield Trial(subject, "ok", f"{model or name} answered")
            except HarnessError as error:
                fix = error.hint or f"See that {model or name} works on its own, or choose another."
                yield Trial(subject, "failed", error.message, fix)


def _find_program(name: str, settings: Settings) -> None:
    if name in CLIS and name not in settings.backends and not shutil.which(name):
        raise HarnessError(f"{name} is not on your PATH.", "Install it, or choose another with --backend.")


async def _ask(backend: Backend, model: str | None, pool: Pool, head: str) -> None:
    """The smallest job that an agent can have. It shows that the model can hand back a result, too."""
    role = AgentRole.RESEARCHER
    async with pool.throwaway(head, setup=False) as worktree:
        with tempfile.TemporaryDirectory(prefix="harness-") as memory:
            envelope = TaskEnvelope(
                task=RUN,
                role=role,
                system="This is a test of the connection.",
                prompt="Read nothing and change nothing. Hand back your result at once, with the status ok.",
                tools=["read"],
                model=model,
                max_turns=3,
                site=worktree.site(head, HARNESS_TASK=RUN, HARNESS_ROLE=role.value, HARNESS_ATTEMPT="1"),
                memory=Path(memory),
            )
            try:
                result = await asyncio.wait_for(backend.run(envelope, _NoRights()), ANSWER_SECONDS)
            except TimeoutError:
                raise AgentError(f"There was no answer in {ANSWER_SECONDS} s.") from None
    if result.status != "ok":
        raise AgentError(result.summary or f"Its result was `{result.status}`.")


class _NoRights:
    def emit(self, event: Event) -> None:
        """A trial is not a run, so it has no journal."""

    async def before_write(self, path: str) -> str | None:
        return "You may not write."

    async def notices(self) -> list[str]:
        return []

    async def delegate(self, request: Delegation) -> list[ChildReport]:
        raise HarnessError("You may not delegate.")


async def _setup_and_checks(pool: Pool, settings: Settings, head: str, tell: Tell) -> None:
    async with pool.throwaway(head) as worktree:
        tell(Trial("setup", "ok", "; ".join(settings.setup) or "none is configured"))
        if not settings.checks:
            fix = f"Set `checks` in {FILE}. `harness init` writes that file."
            tell(Trial("checks", "warning", "none are configured, so nothing will be tested", fix))
        for check in await run_checks(worktree, settings.checks, head, settings):
            tell(_check(check))


def _check(check: CheckResult) -> Trial:
    if check.passed:
        flaky = ", but only on a retry" if check.flaky else ""
        return Trial("checks", "ok", f"`{check.command}` passed in {check.seconds:.1f} s{flaky}")
    tail = "\n".join(check.output.strip().split("\n")[-OUTPUT_LINES:])
    fix = (
        "If it passes in your checkout, a fresh worktree lacks something: commit it, make it in `setup`, or "
        "list it in .worktreeinclude. Otherwise mend the code or `checks`."
    )
    return Trial("checks", "failed", f"`{check.command}` failed on your last commit:\n{tail}", fix)
