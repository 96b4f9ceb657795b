"""The reviewers of a run. Each judges the whole diff, and only an explicit approval from all is one."""

import hashlib
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass

from harness.core.agents import AgentSpec, Brief
from harness.core.errors import ContextOverflow, HarnessError
from harness.core.results import AgentResult, AgentRole, Review
from harness.core.tasks import Task
from harness.core.threads import in_thread, together
from harness.journal.store import Journal
from harness.journal.verdicts import PERSON, Verdict, record_verdict, verdicts_on
from harness.repo.diffs import DIFF_LIMIT, patch
from harness.repo.repository import Repository
from harness.reviewing.notes import notes_on
from harness.reviewing.parts import split_diff

PART_LIMIT = 120_000
"""Characters of diff in one prompt, about 30,000 tokens. It shrinks when a model cannot take that."""
SMALLEST_PART = 1_500

Consult = Callable[[AgentSpec, Brief, str], Coroutine[object, object, AgentResult]]
"""Runs a reviewer on a throwaway checkout of a commit."""


@dataclass(frozen=True)
class Panel:
    repo: Repository
    journal: Journal
    reviewers: Sequence[AgentSpec]
    backend: str
    model: str | None
    insists: frozenset[str]
    """The fields of a verdict that the call itself named, so that an approval under others does not count."""

    def approval(self, task: Task, base: str, commit: str) -> list[Review] | None:
        """The approvals that already cover this change, if a person's or every reviewer's does."""
        verdicts = verdicts_on(self.journal, commit)
        if person := [verdict.review for verdict in verdicts if verdict.review.reviewer == PERSON]:
            return person[:1]
        found = [self._earlier(spec, task, base, verdicts) for spec in self.reviewers]
        return [review for review in found if review] if all(found) else None

    async def judge(self, consult: Consult, brief: Brief, commit: str, *, hide_history: bool) -> list[Review]:
        diff = await in_thread(patch, self.repo.git, brief.base, commit)
        if len(diff) > DIFF_LIMIT:
            raise HarnessError(
                f"The diff has more than {DIFF_LIMIT:,} characters, which is the most that is reviewed.",
                "Split the change, or first commit a .gitattributes that marks generated files with `-diff`.",
            )
        notes = await in_thread(notes_on, self.repo, brief.task.id, brief.base, commit)
        brief = brief.model_copy(update={"notes": [f"The change {note.text}" for note in notes]})
        shown = commit
        if hide_history:  # The writer's own commit messages must not reach its reviewer.
            shown = await in_thread(
                self.repo.scratch_commit, f"{commit}^{{tree}}", [brief.base], brief.task.title
            )

        async def one(spec: AgentSpec) -> Review:
            result = await _read(consult, spec, brief, diff, shown)
            review = Review(**dict(result), reviewer=spec.name, commit=commit)
            record_verdict(self.journal, self._verdict(spec, brief.task, brief.base, review))
            return review

        return await together(map(one, self.reviewers))

    def _verdict(self, spec: AgentSpec, task: Task, base: str, review: Review) -> Verdict:
        return Verdict(
            review=review,
            base=base,
            intent=task.prompt,
            accept=task.accept,
            prompt=hashlib.sha256(spec.prompt.encode()).hexdigest(),
            backend=self.backend,
            model=self.model,
        )

    def _earlier(self, spec: AgentSpec, task: Task, base: str, verdicts: list[Verdict]) -> Review | None:
        """This reviewer's latest word on the commit, if it is an approval of at least this much."""
        for verdict in verdicts:
            if verdict.review.reviewer == spec.name and verdict.review.status == "ok":
                now = self._verdict(spec, task, base, verdict.review)
                same = all(
                    getattr(now, name) == getattr(verdict, name)
                    for name in ("accept", "prompt", *self.insists)
                )
                covers = same and verdict.review.approved and self.repo.contains(base, verdict.base)
                return verdict.review if covers else None
        return None


async def _read(consult: Consult, spec: AgentSpec, brief: Brief, diff: str, commit: str) -> AgentResult:
    limit = PART_LIMIT
    while True:
        parts = split_diff(diff, limit)
        briefs = [
            brief.model_copy(update={"diff": part, "part": (number, len(parts))})
            for number, part in enumerate(parts, 1)
        ]
        try:
            return _overall(await together(consult(spec, one, commit) for one in briefs))
        except ContextOverflow as error:
            # About one character for each token of the window leaves two thirds of it for the rest.
            limit = min(max(map(len, parts)) // 2, error.window or limit)
            if limit < SMALLEST_PART:
                raise


def _overall(results: list[AgentResult]) -> AgentResult:
    """One reviewer's result for all parts. A blocker outweighs an approval, and no verdict is a failure."""
    for result in results:
        if result.status != "ok" or result.verdict is None:
            summary = result.summary if result.status != "ok" else "It gave no verdict."
            return result.model_copy(update={"status": "failed", "verdict": None, "summary": summary})
    findings = [finding for result in results for finding in result.findings]
    blocked = any(finding.severity == "blocker" for finding in findings)
    approved = not blocked and all(result.verdict == "approve" for result in results)
    return AgentResult(
        status="ok",
        role=AgentRole.REVIEWER,
        verdict="approve" if approved else "request_changes",
        summary="\n".join(dict.fromkeys(result.summary for result in results if result.summary)),
        findings=findings,
        evidence=[text for result in results for text in result.evidence],
        risks=[text for result in results for text in result.risks],
        next_action=results[0].next_action,
    )
