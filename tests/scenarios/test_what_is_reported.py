"""What the commands say of a task agrees with what has happened to it. The agents are scripted."""


def test_a_conflict_is_not_called_resolved_while_a_usage_limit_holds_up_its_writer(project, crew):
    crew.hire("echo mine > a.txt")
    crew.run("a", no_merge=True)
    project.commit({"a.txt": "theirs\n"})
    crew.hire("exit 75")
    stopped = project.harness("merge", "a", status=1).stdout
    shown = project.harness("show", "a").stdout
    assert "stopped" in stopped and "not resolved" in shown
    assert not any(words in stopped + shown for words in ("conflict resolved", "combined by"))
    crew.hire("printf 'mine\\ntheirs\\n' > a.txt")
    assert "combined by: a resolution" in project.harness("resume").stdout


def test_a_review_does_not_offer_to_land_what_has_landed_or_holds_a_secret(project, crew, monkeypatch):
    crew.hire()
    start = project.head
    crew.run("a")
    reviewed = project.harness("review", "a").stdout
    assert "merged" in reviewed and "reviewer approves" in reviewed and "Land it" not in reviewed
    assert crew.review("a", base=start).states == {"a": "merged"}
    project.git("revert", "--no-edit", "-m", "1", "HEAD")
    assert crew.review("a").states == {"a": "ready"}

    monkeypatch.setenv("MY_API_TOKEN", token := "abcd1234efgh5678ijkl")
    project.branch("leak", {"k.txt": f"{token}\n"})
    refused = project.harness("review", "leak", status=1).stdout
    assert "k.txt holds $MY_API_TOKEN" in refused and "Land it" not in refused and token not in refused


def test_send_succeeds_or_fails_with_its_own_task(project, crew):
    crew.hire(reviewer={"bad": "reject wrong"}, max_rework=0)
    assert crew.run("good", "bad", no_merge=True).states == {"good": "ready", "bad": "rejected"}
    assert project.json("send", "good", "More")["ok"]
    assert not project.json("send", "bad", "More", status=1)["ok"]


def test_show_quotes_only_words_that_somebody_wrote(project, crew):
    crew.hire('echo "$$" > a.txt')
    crew.run("a")
    project.harness("send", "a", "Count from one", "--at", "a.txt:1")
    assert project.json("show", "a")["tasks"][0]["asked"] == "Count from one"
    project.git("branch", "idle")
    crew.review("idle")
    shown = project.harness("show", "idle").stdout
    assert "empty" in shown and "author says" not in shown
