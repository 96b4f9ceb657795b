"""What a person can type next for a task. A command always names the very task that it is printed for."""

import shlex
from dataclasses import dataclass, replace
from functools import cached_property

from harness.core.errors import HarnessError
from harness.core.results import first_failure
from harness.core.tasks import State
from harness.core.wording import format_names
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository
from harness.summaries.build import Summaries
from harness.summaries.work import reviews_uncommitted_files, worktree_of


@dataclass(frozen=True)
class NextStep:
    """One thing that a person can do, and the command for it if there is one."""

    purpose: str
    command: str = ""
    main: bool = False
    """It is the step to show where there is room for only one."""


@dataclass
class NextSteps:
    """Builds the suggested commands for the tasks of one run."""

    state: RunState
    repo: Repository

    def of(self, task: TaskState) -> list[NextStep]:
        """Return a task's steps. A stopped one has none of its own: its whole run is resumed."""
        if self.state.policy.dry_run or (task.delivery.pull_request and task.state == State.READY):
            return []
        if not task.state.closed and (name := self._new_name(task)):
            return [
                NextStep(f"It is now called {name}. Review it by that name", self._again(task), main=True)
            ]
        # A person may have overruled its last review. More rework does not fix a target that fails.
        if not task.progress.budget or task.state.succeeded or task.progress.failing_target:
            return self._by_state(task)
        purpose = f"raise `{task.progress.budget}` in harness.toml, and resume"
        resume = f"harness resume {task.progress.run}"
        if task.progress.budget in ("max_tokens", "max_cost"):  # A message would meet the same end.
            steps = [NextStep(f"To give it more, {purpose}", resume, main=True)]
            if task.change.files:
                steps.append(NextStep("Or judge its work so far in a new run", self._again(task)))
            return steps
        return [*self._by_state(task), NextStep(f"Or {purpose}", resume)]

    def _by_state(self, task: TaskState) -> list[NextStep]:
        if task is self.state.plan.planner and task.state == State.FAILED:
            return [NextStep("Tell the planner more", _send(task), main=True)]
        match task.state:
            case State.READY:
                return self._ready(task)
            case State.REJECTED if task.policy.only_reviews and not self._mergeable(task):
                return [self._fix(task)]
            case State.REJECTED:
                return [self._fix(task), NextStep("Or overrule the review", _verb("approve", task))]
            case State.DROPPED if task.change.saved_ref:
                return [
                    NextStep(
                        "Its work is saved. Get it back with",
                        f"git switch -c rescued {task.change.saved_ref}",
                    )
                ]
            case State.STOPPED if task.person.has_task:
                return [
                    NextStep("Land it", self.merge(task), main=True),
                    NextStep("Or give it to an agent", _send(task)),
                ]
            case State.FAILED:
                return self._failed(task)
            case State.CONFLICT:
                return self._conflict(task)
            case State.BLOCKED if task.blocked_behind_another:
                before = ", ".join(map(self.state.label, task.progress.after))
                # A task of another run cannot start this one.
                if any(name not in self.state.tasks for name in task.progress.after):
                    return [NextStep(f"Once {before} has succeeded", f"harness resume {task.progress.run}")]
                return [NextStep(f"It starts once {before} has succeeded")]
            case State.BLOCKED:
                return [NextStep("Answer it", _send(task), main=True)]
            case State.EMPTY if task.policy.only_reviews:
                return [
                    NextStep(
                        "The base already has all its changes. To review it anyway, name an earlier "
                        "base: --base REF"
                    )
                ]
            case State.EMPTY if task.attempts.count:
                return [self._fix(task)]
        return []

    def command(self, task: TaskState, *, can_start: bool = False) -> str | None:
        """Return the one command that moves a task on, if a person has to type one."""
        if task.held:
            return _verb("approve", task)
        if (task.state == State.STOPPED and not task.person.has_task) or can_start:
            return f"harness resume {task.progress.run}"
        if task.state == State.READY and task.reason and not task.delivery.undone:
            return self.merge(task)
        return next((step.command for step in self.of(task) if step.main and task.open), None)

    def command_for_reviewed(self, task: TaskState, *, moved: bool) -> str | None:
        """Return the one command that moves a reviewed branch on."""
        if not task.state.ended:
            return None
        if moved or task.state == State.STOPPED:
            return self._again(task)
        return next((step.command for step in self.of(task) if step.main), None)

    def after_approval(self, task: TaskState) -> NextStep:
        """Return the next step after a person has approved a task."""
        if self.state.live and (not task.state.ended or (task.state == State.READY and task.policy.lands)):
            return NextStep("Its run continues with it. See it", f"harness status {self.state.id}")
        if task.state == State.STOPPED:
            return NextStep("Resume its run", f"harness resume {self.state.id}")
        if task.state == State.READY and (steps := self.of(task)):
            step = steps[0]
        else:
            step = NextStep("Land it, if its checks pass", self.merge(task))
        # The approval stands in for the review. With that flag, a later commit would land unseen too.
        return replace(step, command=_with_review(step.command))

    def merge(self, *tasks: TaskState) -> str:
        """Return the command that lands these tasks of one run as that run would."""
        last = next((task for task in tasks if not task.checkout.on_own_branch), tasks[-1])
        names, flags = [task.typed_name for task in tasks], last.merge_command(self._current)[3:]
        return shlex.join(["harness", "merge", *names, *flags])

    def _ready(self, task: TaskState) -> list[NextStep]:
        if task.reason and not task.delivery.undone:  # It names what is in the way, and the command.
            return []
        if task.policy.only_reviews and not self._mergeable(task):
            return []
        waiting = [one for one in self.state.tasks.values() if task.name in one.progress.after]
        if (
            task.policy.lands
            and not task.delivery.undone
            and any(one.blocked_behind_another for one in waiting)
        ):
            return [
                NextStep(
                    "Land it, and start what comes after it", f"harness resume {task.progress.run}", main=True
                )
            ]
        if task.delivery.undone:  # The user took it back, so landing it is not what comes next.
            return [NextStep("Land it again", self.merge(task))]
        if task.policy.only_reviews and first_failure(task.own_checks):
            return [
                NextStep("Its checks failed in an earlier review. See how", _verb("show", task), main=True)
            ]
        if task.policy.only_reviews and not task.own_checks:
            return [NextStep("No checks have run on it. Land it", self.merge(task), main=True)]
        if any(concern.worrying for concern in Summaries().brief(task).concerns):
            return [NextStep("Land it only after reading it", self.merge(task), main=True)]
        return [NextStep("Land it", self.merge(task), main=True)]

    def _failed(self, task: TaskState) -> list[NextStep]:
        look = NextStep("See what happened", _verb("log", task))
        if task.progress.failing_target and task.change.files:
            target = "its base" if task.policy.only_reviews else task.policy.onto
            return [look, NextStep(f"Once {target} passes, try again", self._again(task), main=True)]
        unjudged = any(review.status != "ok" for review in task.attempts.current.reviews or [])
        # A failed review or landing is not the writer's fault.
        if unjudged or (task.progress.step == "queued" and not task.attempts.current.failure):
            return [look, NextStep("Fix the cause, then try again", self._again(task), main=True)]
        return [look, self._fix(task)]

    def _conflict(self, task: TaskState) -> list[NextStep]:
        if not (task.checkout.worktree and task.checkout.on_own_branch):
            return [self._fix(task)]
        paths = task.resolution.conflict.paths if task.resolution.conflict else []
        fix = f"Resolve {format_names(paths)}" if paths else "Fix the problem above"
        where = "this copy of your worktree" if task.person.worktree else "the kept worktree"
        by_hand = NextStep(f"1. {fix} in {where}", shlex.quote(task.checkout.worktree))
        if not task.has_writer:
            return [by_hand, NextStep("2. Land it", self.merge(task)), self._resolve_by_agent(task)]
        return [
            by_hand,
            NextStep("2. Land it", self.merge(task), main=True),
            NextStep("Or tell an agent what to do", _send(task)),
        ]

    def _resolve_by_agent(self, task: TaskState) -> NextStep:
        """Return the same `merge` with a backend: the one that `run` would use, or else the reviewer's."""
        purpose, review = "Or have an agent resolve it on that copy, and land it", task.policy.review
        if self._default_writer:
            backend, model = self._default_writer
        elif review.backend and task.policy.explicit & {"review_backend", "review_model"}:
            backend, model = review.backend, review.model
        else:
            backend, model = "builtin", None
            purpose = "Or set a model's key, such as ANTHROPIC_API_KEY, and have an agent resolve it"
        flags = ["--backend", backend, *(["--model", model] if model else [])]
        return NextStep(purpose, f"{self.merge(task)} {shlex.join(flags)}", main=True)

    @cached_property
    def _default_writer(self) -> tuple[str, str | None] | None:
        from harness.backends.registry import choose
        from harness.settings.reader import read_settings

        try:
            choice = choose(read_settings(self.repo.inputs, {}))
        except HarnessError:
            return None
        return choice.backend, choice.model

    def _fix(self, task: TaskState) -> NextStep:
        if task.change.as_given and (folder := task.person.worktree):
            return NextStep(f"Change it in {folder}, then try again", self._again(task), main=True)
        if task.checkout.branch == task.id or (task.external and not task.checkout.branch):
            what = f"the branch {task.checkout.branch}" if task.checkout.branch else "it"
            return NextStep(f"Update {what}, then try again", self._again(task), main=True)
        return NextStep("Tell its agent what to do", _send(task), main=True)

    def _again(self, task: TaskState) -> str:
        if not task.policy.only_reviews:
            # A reviewer has refused it, so a reviewer has to see the next version.
            return _with_review(self.merge(task)) if task.state == State.REJECTED else self.merge(task)
        words = ["harness", "review"]
        if task.checkout.branch != self._current:
            name = task.typed_name if task.checkout.branch else task.id
            words.append(self._new_name(task) or self._reviewed_folder(task) or name)
            base = task.source and task.source.compared_with
            if base and base in self._branches:
                words += [] if base == self._current else ["--base", base]
            elif self._head != self.state.base and not task.is_pull_request:
                words += ["--base", self.state.base[:12]]
        if "exec" in task.policy.explicit:
            words.append("--exec")
        return shlex.join([*words, *task.policy.flag_words()])

    def _reviewed_folder(self, task: TaskState) -> str | None:
        """Return the worktree whose uncommitted files were reviewed. Its branch's name would omit them."""
        tip, commit = self._branches.get(task.checkout.branch or ""), task.change.commit
        if tip and tip != commit and reviews_uncommitted_files(self.repo, task, commit, tip):
            return str(worktree_of(self.repo, task.checkout.branch) or "") or None
        return None

    def _new_name(self, task: TaskState) -> str | None:
        """Return what a reviewed branch is called now, if it was renamed."""
        gone = task.policy.only_reviews and task.checkout.branch == task.id and task.id not in self._branches
        return self._renames.get(task.id) if gone else None

    @cached_property
    def _renames(self) -> dict[str, str]:
        return self.repo.renamed_branches()

    def _mergeable(self, task: TaskState) -> bool:
        """Whether what was reviewed is committed, on a branch other than the one that it would land on."""
        if task.is_pull_request:
            return True
        tip = self._branches.get(task.checkout.branch or "")
        return (
            task.checkout.branch is not None
            and task.checkout.branch != self._current
            and tip in (None, task.change.commit)
        )

    @cached_property
    def _head(self) -> str | None:
        return self.repo.resolve("HEAD")

    @cached_property
    def _current(self) -> str | None:
        return self.repo.current_branch()

    @cached_property
    def _branches(self) -> dict[str, str]:
        return self.repo.branches()


def _verb(verb: str, task: TaskState) -> str:
    return shlex.join(["harness", verb, task.typed_name])


def _with_review(command: str) -> str:
    return shlex.join(word for word in shlex.split(command) if word != "--no-review")


def _send(task: TaskState) -> str:
    return f'{_verb("send", task)} "..."'
