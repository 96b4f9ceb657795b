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
