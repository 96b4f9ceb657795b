"""The reviewers of a run. Each judges the whole diff, and a change passes only if all of them approve."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from harness.core.agents import AgentSpec, Brief, LaterRound
from harness.core.errors import ContextOverflow, HarnessError
from harness.core.results import AgentResult, AgentRole, Finding, Review
from harness.core.tasks import Task
from harness.core.threads import gather_or_cancel, in_thread
from harness.journal.store import Journal
from harness.journal.task_parts import Verdicts
from harness.journal.verdicts import PERSON, Verdict, record_verdict, verdicts_on
from harness.repo.diffs import DIFF_LIMIT
from harness.repo.history import History
from harness.repo.patches import parse_patch
from harness.repo.repository import Repository
from harness.reviewing.citations import verify_citations
from harness.reviewing.notes import EARLIER, history_diff, notes_on
from harness.reviewing.old_tests import (
    earlier_answers,
    old_tests_finding,
    settle_old_tests,
    without_old_tests,
)
from harness.reviewing.rounds import changes_since, settle, share_out
from harness.reviewing.summaries import review_diff

PART_LIMIT = 120_000
"""Characters of diff in one prompt, about 30,000 tokens. It shrinks when a model cannot take that."""
SMALLEST_PART = 1_500

HISTORY_NOTE = (
    f"The diff ends with what those commits changed, under {EARLIER}/COMMIT/. No file has that path, and "
    "later commits took those lines out again, but anyone can read them in the history. Refuse them only if "
    "they must not be published, as a secret or private data must not."
)

BUILT_IN = "built-in"
"""Recorded in place of a digest of the built-in reviewer's prompt, so that an upgrade voids no approval."""


class Reviewers(Protocol):
    """What the panel needs of the parent to have one task's change judged."""

    async def consult(self, spec: AgentSpec, briefs: Sequence[Brief], commit: str) -> list[AgentResult]:
        """Run a reviewer for each brief, on a throwaway checkout of a commit."""

    async def reproduce(self, findings: Sequence[Finding], base: str, commit: str) -> list[Finding]:
        """Mark each finding by a run of its repro, or as not run."""

    def can_fetch_diff(self, spec: AgentSpec) -> bool:
        """Whether a reviewer can get the whole diff without being sent it."""


@dataclass(frozen=True)
class Panel:
    """Runs each reviewer on a change, and reuses earlier approvals that still apply."""

    repo: Repository
    journal: Journal
    reviewers: Sequence[AgentSpec]
    backend: str
    model: str | None
    explicit_fields: frozenset[str]
    """Flags that a cached approval must match."""

    def approval(self, task: Task, base: str, verdicts: list[Verdict]) -> list[Review] | None:
        """Return the approvals among a commit's verdicts that cover it: a person's, or every reviewer's."""
        if person := [verdict.review for verdict in verdicts if verdict.review.reviewer == PERSON]:
            return person[:1]
        found = [self._earlier_approval(spec, task, base, verdicts) for spec in self.reviewers]
        return [review for review in found if review] if all(found) else None

    async def judge(
        self,
        agents: Reviewers,
        brief: Brief,
        commit: str,
        *,
        hide_history: bool,
        history: History | None = None,
        past: Verdicts | None = None,
    ) -> list[Review]:
        """Run all reviewers at once on the change from the brief's base, and record their verdicts.

        With a `history`, they also get the lines that only its commits hold.
        With the task's `past`, each that has judged it before goes on from there.
        """
        diff = await in_thread(review_diff, self.repo.git, brief.unresolved or brief.base, commit)
        unseen = history.unseen if history else []
        earlier = await in_thread(history_diff, self.repo, unseen)
        if len(diff) + len(earlier) > DIFF_LIMIT:
            raise HarnessError(
                f"The diff has more than {DIFF_LIMIT:,} characters, which is the most that is reviewed.",
                "Split the change, or first commit a .gitattributes that marks generated files with `-diff`.",
            )
        notes = [
            f"The change {note.text}"
            for note in await in_thread(notes_on, self.repo, brief.base, commit, unseen)
        ]
        brief = brief.model_copy(update={"notes": [*notes, HISTORY_NOTE] if earlier else notes})
        brief.question = question = old_tests_finding(brief.evidence)
        shown = commit
        if hide_history:  # The writer's own commit messages must not reach its reviewer.
            shown = await in_thread(
                self.repo.scratch_commit, f"{commit}^{{tree}}", [brief.base], brief.task.title
            )

        def record(spec: AgentSpec, review: Review) -> None:
            verdict = self._verdict(spec, brief.task, brief.base, review)
            verdict.history = history.commit if history else ""
            if review.fallback:
                verdict.backend, verdict.model = review.fallback
            record_verdict(self.journal, verdict)

        async def review_by(spec: AgentSpec) -> Review:
            later = await self._later_round(agents, spec, brief, commit, past) if past else None
            text = diff
            if later and later.changes and later.resolution:
                later.changes_only, text = True, later.changes
            elif later and later.changes and len(later.changes) > len(diff):  # It was rewritten.
                later.changes = None
            elif later and later.changes and agents.can_fetch_diff(spec):
                later.changes_only, text = True, later.changes
            refused = [one for one in brief.refused_merges if one.reviewer == spec.name]
            own_brief = brief.model_copy(update={"later_round": later, "refused_merges": refused})
            if question and past:
                own_brief.answers = earlier_answers(past.last_round.get(spec.name), past.replies)
            result = await _review_in_parts(agents, spec, own_brief, text + earlier, shown)
            review = await self._conclude(agents, result, later, brief.base, commit)
            review.reviewer = spec.name
            if past and later and later.resolution:  # It has not looked at the rest of the change again.
                review.risks = list(dict.fromkeys([*past.last_round[spec.name].risks, *review.risks]))
            if not question:
                record(spec, review)
            return review

        reviews = await gather_or_cancel(map(review_by, self.reviewers))
        if question:  # Any one of them may withdraw it, so their verdicts wait for each other.
            settle_old_tests(question, reviews)
            for spec, review in zip(self.reviewers, reviews, strict=True):
                record(spec, review)
        return reviews

    async def _later_round(
        self, agents: Reviewers, spec: AgentSpec, brief: Brief, commit: str, past: Verdicts
    ) -> LaterRound | None:
        """Return what a reviewer is told of its last verdict, with its repros run again."""
        if spec.name not in past.last_round:
            return None
        last = past.last_round[spec.name]
        if await in_thread(lambda: self.repo.still_contains(brief.base, last.commit)):
            return None  # That work has landed in some other way.
        changes = None
        verdict = _latest(spec, verdicts_on(self.journal, last.commit))
        if verdict:
            changes = await in_thread(changes_since, self.repo, verdict.base, last.commit, brief.base, commit)
        unchanged = changes == "" or (changes is None and last.commit == commit)
        if verdict and not self._same_terms(spec, brief.task, verdict):
            changes = None
        if last.approved and not (changes or last.findings):
            return None  # It is asked for a second opinion.
        own = [finding for finding in last.findings if not finding.old_tests]
        findings = await agents.reproduce(own, brief.base, commit)
        refusal = "" if last.approved or (last.findings and not own) else last.summary
        resolution = bool(brief.sides and last.approved and verdict and verdict.base != brief.base)
        later = LaterRound(
            refusal=refusal,
            findings=findings,
            closed=last.closed,
            replies=past.replies,
            changes=changes,
            unchanged=unchanged,
            resolution=resolution,
        )
        return without_old_tests(later, raised=brief.question is not None)

    async def _conclude(
        self, agents: Reviewers, result: AgentResult, later: LaterRound | None, base: str, commit: str
    ) -> Review:
        """Run the repros of new findings, and settle the earlier ones.

        An open blocker overrides an approval.
        """
        review = Review(**dict(result), commit=commit)
        if result.status != "ok":
            return review
        new = [finding.model_copy(update={"number": 0, "reason": ""}) for finding in result.findings]
        review.findings = await agents.reproduce(new, base, commit)
        if later:
            still_open, review.closed = settle(later, result)
            review.findings[:0] = still_open
            cited = await in_thread(verify_citations, review, self.repo.git, commit, self.repo.root)
            review.findings = cited.findings
        if any(finding.severity == "blocker" for finding in review.findings):
            review.verdict = "request_changes"
        return review

    def _verdict(self, spec: AgentSpec, task: Task, base: str, review: Review) -> Verdict:
        return Verdict(
            review=review,
            base=base,
            intent=task.prompt,
            accept=task.accept,
            prompt=BUILT_IN
            if spec.source == "built-in"
            else hashlib.sha256(spec.prompt.encode()).hexdigest(),
            backend=self.backend,
            model=self.model,
        )

    def _earlier_approval(
        self, spec: AgentSpec, task: Task, base: str, verdicts: list[Verdict]
    ) -> Review | None:
        """Return this reviewer's latest verdict on the commit, if it is an approval that covers this diff."""
        verdict = _latest(spec, verdicts)
        if not (verdict and verdict.review.approved and self._same_terms(spec, task, verdict)):
            return None
        return verdict.review if self.repo.contains(base, verdict.base) else None

    def _same_terms(self, spec: AgentSpec, task: Task, verdict: Verdict) -> bool:
        """Return whether a verdict had the current acceptance criteria, role file and explicit flags."""
        now = self._verdict(spec, task, verdict.base, verdict.review)
        names = ("accept", "prompt", *self.explicit_fields)
        return all(getattr(now, name) == getattr(verdict, name) for name in names)


def _latest(spec: AgentSpec, verdicts: list[Verdict]) -> Verdict | None:
    own = (one for one in verdicts if one.review.reviewer == spec.name and one.review.status == "ok")
    return next(own, None)


async def _review_in_parts(
    agents: Reviewers, spec: AgentSpec, brief: Brief, diff: str, commit: str
) -> AgentResult:
    """Have one reviewer read a diff, in smaller parts each time that its model cannot take one."""
    limit = PART_LIMIT
    while True:
        parts = split_diff(diff, limit)
        briefs = [
            brief.model_copy(update={"diff": part, "part": (number, len(parts)), "later_round": later})
            for number, (part, later) in enumerate(
                zip(parts, share_out(brief.later_round, parts), strict=True), 1
            )
        ]
        if question := brief.question:  # One part settles it: the one with its test file, or else the first.
            asked = next((one for one in briefs if f" b/{question.path}\n" in one.diff), briefs[0])
            for one in briefs:
                one.question = question if one is asked else None
        try:
            return _join_results(await agents.consult(spec, briefs, commit))
        except ContextOverflow as error:
            # About one character for each token of the window leaves two thirds of it for the rest.
            limit = min(max(map(len, parts)) // 2, error.window or limit)
            if limit < SMALLEST_PART:
                raise


def _join_results(results: list[AgentResult]) -> AgentResult:
    """Join the results for all parts. All must approve, and a missing verdict is a failure."""
    for result in results:
        if result.status != "ok" or result.verdict is None:
            summary = result.summary if result.status != "ok" else "It gave no verdict."
            return result.model_copy(update={"status": "failed", "verdict": None, "summary": summary})
    approved = all(result.verdict == "approve" for result in results)
    ran = [command for result in results for command in result.commands or []]
    return AgentResult(
        status="ok",
        commands=ran if ran or all(result.commands is not None for result in results) else None,
        role=AgentRole.REVIEWER,
        verdict="approve" if approved else "request_changes",
        summary="\n".join(dict.fromkeys(result.summary for result in results if result.summary)),
        findings=[finding for result in results for finding in result.findings],
        settled=[word for result in results for word in result.settled],
        evidence=[text for result in results for text in result.evidence],
        risks=[text for result in results for text in result.risks],
        next_action=results[0].next_action,
        fallback=results[0].fallback,
    )


def split_diff(diff: str, limit: int) -> list[str]:
    """Split a diff into parts of about `limit` characters at most. A file stays whole where it fits."""
    if len(diff) <= limit:
        return [diff]
    files: list[list[str]] = []
    for line in parse_patch(io.StringIO(diff, newline="\n")):
        if line.kind == "file" or not files:
            files.append([])
        files[-1].append(line.text)
    parts = [""]
    for file in map("".join, files):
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
