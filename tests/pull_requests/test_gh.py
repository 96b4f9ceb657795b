"""The real gh, Debian's and conda-forge's, and its stand-in, each against the mock of GitHub."""

# ruff: noqa: F811

import shlex

import pytest

from harness import HarnessError
from harness.pull_requests import gh
from harness.pull_requests.gh import Api
from harness.pull_requests.push import Remote
from harness.repo.repository import Repository
from tests.support.github_server import HOST, TOKEN, Answer, hub, script, used_up  # noqa: F401
from tests.support.real_clis import TOOLS

REAL = {"debian": TOOLS / "gh-debian/usr/bin/gh", "conda-forge": TOOLS / "gh-conda/bin/gh"}
real = [pytest.param(name, marks=pytest.mark.real) for name in REAL]


@pytest.fixture
def log_in(request, hub, need):
    """Puts one gh on the PATH. Calling it changes the token."""

    def use(token):
        if request.param in REAL:
            hub.use_gh(shlex.quote(need(str(REAL[request.param]))), token)
        else:
            hub.use_stand_in(token)

    use(TOKEN)
    return use


@pytest.mark.parametrize("log_in", real, indirect=True)
def test_a_pull_request_is_opened_reviewed_fixed_and_merged(project, crew, hub, log_in):
    hub.page_limit = 1
    hub.fork("me")
    project.git("config", "remote.pushDefault", "me")
    crew.run({"id": "a", "prompt": "Grüße, {owner} and @file"}, pr=True)
    (pull,) = hub.pulls
    assert (pull["owner"], pull["title"]) == ("me", "Grüße, {owner} and @file")

    crew.hire(reviewer="reject Wrong")
    for _ in range(2):
        project.harness("review", "pr:1", "--post", status=1)
    assert [(one["path"], one["line"]) for one in pull["lines"]] == [("a.txt", 1)]

    crew.hire()
    hub.comment(1, "On the second page", kind="lines", path="a.txt", line=2)
    hub.job(1, "tests", "\x1b[31mFAILED test_cache\x1b[0m\n")
    project.harness("sync")
    assert "On the second page" in crew.prompts("a")[1] and "\nFAILED test_cache\n" in crew.prompts("a")[1]
    assert hub.tip(1)[:12] in pull["body"]

    hub.merge(1)
    assert "is merged" in project.harness("sync").stdout


@pytest.mark.parametrize("log_in", ["stand-in", *real], indirect=True)
def test_limits_and_refusals_get_their_cause(project, hub, log_in, monkeypatch):
    api, waits = Api(project.path, HOST, "o/r"), []
    monkeypatch.setattr(gh, "time", type("Time", (), {**vars(gh.time), "sleep": waits.append}))
    slow_down = Answer(429, "You have exceeded a secondary rate limit", retry_after=7)
    hub.refusals.append(("GET", slow_down))
    assert api.get("") == {"full_name": "o/r"} and waits == [7]
    for answers, cause in (
        ([used_up()], r"rate limit is used up.\nTry again after \d\d:\d\d"),
        ([slow_down] * gh.TRIES, "rate limit is used up"),
        ([Answer(502, b"<html>Bad gateway")], "Bad gateway.*\nTry again later"),
        ([Answer(200, b"<html>Log in to this network")], "not GitHub's answer"),
    ):
        hub.refusals += [("GET", answer) for answer in answers]
        with pytest.raises(HarnessError, match=cause):
            api.get("")
    with pytest.raises(HarnessError, match="Validation Failed: head or base is no branch"):
        api.request("POST", "pulls", {"head": "o:none", "base": "main", "title": "None"})
    for token, cause in (("expired", "Bad credentials"), ("", "to be logged in")):
        log_in(token)
        with pytest.raises(HarnessError, match=f"{cause}.*\nRun `gh auth login`"):
            api.get("")


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://github.com/o/r.js", "github.com"),
        ("https://x-access-token:dummy@GitHub.com/o/r.js.git/", "github.com"),
        ("org-123@github.com:o/r.js.git", "github.com"),
        ("ssh://git@ssh.github.com:443/o/r.js.git", "github.com"),
        ("work:o/r.js.git", "github.com"),
        ("git@git.example:/o/r.js", "git.example"),
    ],
)
def test_a_remotes_url_names_its_repository(project, hub, url, host):
    script(hub.path.with_name("bin") / "ssh", 'echo "hostname $2" | sed s/work/github.com/')
    assert Api.named(project.path, url) == Api(project.path, host, "o/r.js")


def test_gh_repo_names_another_repository(project, hub, monkeypatch):
    remote = Remote(Repository.find(project.path), "origin")
    for given, host in (("x/y", "github.com"), ("git.example/x/y", "git.example")):
        monkeypatch.setenv("GH_REPO", given)
        assert Api.for_pulls(remote) == Api(project.path, host, "x/y")
