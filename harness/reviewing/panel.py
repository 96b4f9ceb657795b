"""The reviewers of a run. Each judges the whole diff, and only an explicit approval from all is one."""

import hashlib
import re
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass

from harness.core.agents import AgentSpec, Brief
from harness.core.errors import ContextOverflow, HarnessError
from harness.core.results import AgentResult, AgentRole, Review
from harness.core.tasks import Task
from harness.core.threads import gather_or_cancel, in_thread
from harness.journal.store import Journal
from harness.journal.verdicts import PERSON, Verdict, record_verdict, verdicts_on
from harness.repo.diffs import DIFF_LIMIT, patch
from harness.repo.repository import Repository
from harness.reviewing.notes import notes_on

PART_LIMIT = 120_000
"""Characters of diff in one prompt, about 30,000 tokens. It shrinks when a model cannot take that."""
SMALLEST_PART = 1_500

Consult = Callable[[AgentSpec, Brief, str], Coroutine[object, object, AgentResult]]
"""Runs a reviewer on a throwaway checkout of a commit."""


@dataclass(frozen=True)
class Panel:
    """Has each reviewer judge a change, and finds the approvals that need not be paid for again."""

    repo: Repository
    journal: Journal
    reviewers: Sequence[AgentSpec]
    backend: str
    model: str | None
    explicit_fields: frozenset[str]
    """The fields of a verdict that the call itself named, so that an approval under others does not count."""

    def approval(self, task: Task, base: str, commit: str) -> list[Review] | None:
        """Return the approvals that already cover this change: a person's, or every reviewer's."""
        verdicts = verdicts_on(self.journal, commit)
        if person := [verdict.review for verdict in verdicts if verdict.review.reviewer == PERSON]:
            return person[:1]
        found = [self._earlier_approval(spec, task, base, verdicts) for spec in self.reviewers]
        return [review for review in found if review] if all(found) else None

    async def judge(self, consult: Consult, brief: Brief, commit: str, *, hide_history: bool) -> list[Review]:
        """Run all reviewers at once on the change from the brief's base, and record their verdicts."""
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

        async def review_by(spec: AgentSpec) -> Review:
            result = await _review_in_parts(consult, spec, brief, diff, shown)
            review = Review(**dict(result), reviewer=spec.name, commit=commit)
            record_verdict(self.journal, self._verdict(spec, brief.task, brief.base, review))
            return review

        return await gather_or_cancel(map(review_by, self.reviewers))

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

    def _earlier_approval(
        self, spec: AgentSpec, task: Task, base: str, verdicts: list[Verdict]
    ) -> Review | None:
        """Return this reviewer's latest word on the commit, if it is an approval of at least this much."""
        for verdict in verdicts:
            if verdict.review.reviewer == spec.name and verdict.review.status == "ok":
                now = self._verdict(spec, task, base, verdict.review)
                same = all(
                    getattr(now, name) == getattr(verdict, name)
                    for name in ("accept", "prompt", *self.explicit_fields)
                )
                covers = same and verdict.review.approved and self.repo.contains(base, verdict.base)
                return verdict.review if covers else None
        return None


async def _review_in_parts(
    consult: Consult, spec: AgentSpec, brief: Brief, diff: str, commit: str
) -> AgentResult:
    """Have one reviewer read a diff, in smaller parts each time that its model cannot take one."""
    limit = PART_LIMIT
    while True:
        parts = split_diff(diff, limit)
        briefs = [
            brief.model_copy(update={"diff": part, "part": (number, len(parts))})
            for number, part in enumerate(parts, 1)
        ]
        try:
            return _join_results(await gather_or_cancel(consult(spec, one, commit) for one in briefs))
        except ContextOverflow as error:
            # About one character for each token of the window leaves two thirds of it for the rest.
            limit = min(max(map(len, parts)) // 2, error.window or limit)
            if limit < SMALLEST_PART:
                raise


def _join_results(results: list[AgentResult]) -> AgentResult:
    """Join the results for all parts. A blocker outweighs an approval, and no verdict is a failure."""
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


def split_diff(diff: str, limit: int) -> list[str]:
    """Split a diff into parts of about `limit` characters at most. A file stays whole where it fits."""
    parts = [""]
    for file in re.split(r"^(?=diff --git )", diff, flags=re.MULTILINE):
        for piece in _split_file(file, limit):
            if parts[-1] and len(parts[-1]) + len(piece) > limit:
                parts.append("")
            parts[-1] += piece
    return parts


def _split_file(file: str, limit: int) -> Iterator[str]:
    """Cut one file's diff at the ends of lines, with its name on every piece."""
    start = 0
    heading = file.partition("\n")[0][:200] + "\n[continued from the part before]\n"
    while start < len(file):
        end = start + limit
        if end < len(file):
            end = file.rfind("\n", start, end) + 1 or end
        yield (heading if start else "") + file[start:end]
        start = end
