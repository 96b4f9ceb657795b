"""Finding work whose pull request was closed without a merge. All of it blocks.

Its branch may have been deleted and its task dropped, so this starts from the record of our own pushes.
"""

from collections.abc import Sequence

from harness.pull_requests.github import PullRequest, PullRequests

MOST_ASKED = 200
"""How many commits below a change, the newest first, are looked for in what the harness has pushed."""


def declined(requests: PullRequests, pulls: Sequence[PullRequest]) -> PullRequest | None:
    """Return the latest of one branch's pull requests, if someone has closed it without a merge."""
    if not pulls or any(one.is_open for one in pulls):
        return None
    latest = max(pulls, key=lambda one: one.number)
    return None if latest.merged_at or requests.closed_with_its_base(latest) else latest


def declined_below(requests: PullRequests, start: str, onto: str, base: str) -> list[PullRequest]:
    """Return the declined pull requests whose work a change from `start` would bring into `base`."""
    repo = requests.remote.repo
    tips = filter(None, map(requests.remote.tip, {onto, base}))
    along = repo.git("rev-list", f"--max-count={MOST_ASKED}", start, "--not", *tips, "--").split()
    pushed = requests.source.pushed_with(along)
    pulls = {branch: requests.of(branch) for branch in pushed}
    closed = {branch: declined(requests, own) for branch, own in pulls.items()}
    wanted = {pushed[branch] for branch, pull in closed.items() if not pull}
    wanted |= {one.commit for own in pulls.values() for one in own if one.merged_at}
    found = []
    for branch, pull in closed.items():
        if not pull or (shared := repo.merge_base(start, pushed[branch])) not in set(along) - wanted:
            continue
        assert shared
        # Another task on the same base shares only that base with the change.
        if not (repo.still_contains(pull.base_commit, shared) or requests.holds(onto, pull)):
            found.append(pull)
    return found
