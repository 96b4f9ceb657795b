"""Puts the parts of one run together."""

from collections.abc import Callable, Sequence
from functools import partial

from harness.core.events import Notice
from harness.core.protocols import Backend, Emit, RunChecks, Tool
from harness.journal.run_state import RunState
from harness.journal.store import Journal
from harness.landing.lander import Lander
from harness.landing.stacking import Stacker
from harness.locks.leases import Leases
from harness.parent.collisions import Lookout
from harness.parent.context import Run
from harness.parent.intake import Order, depth
from harness.parent.jobs import Jobs
from harness.parent.subagents import Subagents
from harness.reviewing.panel import Panel
from harness.roles.catalog import Catalog
from harness.roles.router import BUILTIN_TOOLS
from harness.roles.workflows import read_workflow
from harness.workspace.checks import Checker, check_here
from harness.workspace.pool import Pool


def assemble(
    order: Order,
    state: RunState,
    journal: Journal,
    emit: Emit,
    backend: Callable[[str], Backend],
    tools: Sequence[Tool] = (),
    remote_checks: RunChecks | None = None,
) -> Run:
    """With `remote_checks`, agents and checks run elsewhere, and the worktrees here only hold their files."""
    repo, settings, options = order.repo, order.settings, order.options
    catalog = Catalog.read(repo.inputs, tools=[tool.name for tool in tools])
    here = settings.model_copy(update={"setup": [], "teardown": []}) if remote_checks else settings
    pool = Pool(repo, here, order.run, lambda text: emit(Notice(text=text)))
    checker = Checker(repo, settings, journal, remote_checks or partial(check_here, pool, settings), emit)
    granted = {**BUILTIN_TOOLS, **{tool.name: tool.read_only for tool in tools}}
    memories = repo.state / "runs" / order.run / "tasks"  # Apart, since an id can be any file's name.
    subagents = Subagents(settings, state, emit, backend, granted, memories, depth()[0], catalog)
    reviewer = settings.review_backend or settings.backend or ""
    return Run(
        state=state,
        emit=emit,
        repo=repo,
        settings=settings,
        catalog=catalog,
        workflow=read_workflow(options.workflow, catalog) if options.workflow else None,
        pool=pool,
        leases=Leases(repo.state / "leases", order.run, emit),
        jobs=Jobs(settings.jobs),
        subagents=subagents,
        checker=checker,
        panel=Panel(
            repo,
            journal,
            reviewers=[catalog.get(name) for name in dict.fromkeys(options.reviewer or ["reviewer"])],
            backend=reviewer,
            model=settings.review_model or settings.model,
            explicit_fields=frozenset(options.insists),
        ),
        lander=Lander(
            Stacker(repo, settings, pool, options.strategy, order.run), checker, order.onto or "", emit
        ),
        lookout=Lookout(repo, settings, state),
    )
